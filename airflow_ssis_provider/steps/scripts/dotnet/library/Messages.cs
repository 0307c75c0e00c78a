// Message boxes and the console, which become log lines. The compiler refuses a script that uses a box's answer.
using Microsoft.VisualBasic;
using Ssis;

namespace System.Windows.Forms
{
    public enum DialogResult { None, OK, Cancel, Abort, Retry, Ignore, Yes, No }
    public enum MessageBoxButtons { OK, OKCancel, AbortRetryIgnore, YesNoCancel, YesNo, RetryCancel }
    public enum MessageBoxDefaultButton { Button1 = 0, Button2 = 256, Button3 = 512 }
    public enum MessageBoxIcon { None = 0, Error = 16, Hand = 16, Stop = 16, Question = 32, Exclamation = 48, Warning = 48, Asterisk = 64, Information = 64 }

    public static class MessageBox
    {
        public static DialogResult Show(string text, string caption = "", MessageBoxButtons buttons = 0, MessageBoxIcon icon = 0, MessageBoxDefaultButton defaultButton = 0)
        {
            Host.Log(string.IsNullOrEmpty(caption) ? text : $"{caption}: {text}");
            return DialogResult.OK;
        }
    }
}

namespace Ssis
{
    [Replaces("Microsoft.VisualBasic.Interaction")]
    public static class BasicMessages
    {
        public static MsgBoxResult MsgBox(object prompt, MsgBoxStyle buttons, object title) =>
            (MsgBoxResult)System.Windows.Forms.MessageBox.Show(BasicConversions.ToString(prompt), BasicConversions.ToString(title));
    }

    [Replaces("System.Console")]
    public static class ConsoleLines
    {
        public static void Write(string text) => WriteLine(text);
        public static void WriteLine() { }
        public static void WriteLine(string text) => Host.Log(text);
        public static void WriteLine(object value) => WriteLine(Text.Of(value));
        public static void WriteLine(int value) => WriteLine(Text.Of(value));
        public static void WriteLine(string format, object a) => WriteLine(Strings.Format(format, a));
        public static void WriteLine(string format, object a, object b) => WriteLine(Strings.Format(format, a, b));
        public static void WriteLine(string format, object a, object b, object c) => WriteLine(Strings.Format(format, a, b, c));
        public static void WriteLine(string format, object[] values) => WriteLine(Strings.Format(format, values));
    }
}
