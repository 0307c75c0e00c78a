// .NET writes the message, and Python sends it, through the Airflow connection for the client's host.
using System.Net.Mail;

namespace Ssis;

[Replaces("System.Net.Mail.SmtpClient")]
public static class SmtpClients
{
    public static void Send(SmtpClient self, string from, string recipients, string subject, string body) => Send(self, new MailMessage(from, recipients, subject, body));

    public static void Send(SmtpClient self, MailMessage message)
    {
        if (self.DeliveryMethod != SmtpDeliveryMethod.Network) throw Host.Refuse("mail cannot go to a pickup folder");
        var folder = RealDirectory.CreateTempSubdirectory();
        byte[] written;
        try
        {
            using var writer = new SmtpClient { DeliveryMethod = SmtpDeliveryMethod.SpecifiedPickupDirectory, PickupDirectoryLocation = folder.FullName };
            writer.Send(message);
            written = RealFile.ReadAllBytes(folder.GetFiles().Single().FullName);
        }
        finally
        {
            folder.Delete(recursive: true);
        }
        var recipients = message.To.Concat(message.CC).Concat(message.Bcc).Select(each => each.Address).ToArray();
        try { Host.Ask("mail", self.Host, (message.Sender ?? message.From).Address, recipients, written); }
        catch (AnswerException error) { throw new SmtpException(error.Message); }
    }
}

[Replaces("System.Net.Mail.Attachment")]
public static class Attachments
{
    public static Attachment Construct(string path) => Construct(path, null);
    public static Attachment Construct(string path, string mediaType) => new(File.OpenRead(path), Path.GetFileName(path), mediaType);
}
