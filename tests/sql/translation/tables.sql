-- The tables for the cases. The first batch is run once, and the second again after each case that writes.
CREATE TABLE one (
    n int, m bigint, nothing int, zero int, small smallint, tiny tinyint, top_int int, flag bit, off_flag bit,
    price decimal(5, 2), cash money, f float, a varchar(5), b varchar(max), name varchar(10), uni nvarchar(10),
    code char(4), blank varchar(3), ts datetime2(6), old datetime, d date, t time(0), never datetime, id uniqueidentifier
);
INSERT INTO one VALUES (
    7, 2, NULL, 0, 30000, 200, 2147483647, 1, 0,
    7, 12.3456, 2.5, '1', '2', 'Ab ', N'Éa ',
    'x', NULL, '2024-03-03 14:05:09.123456', '2024-01-31 23:59:59.997', '2024-02-29', '14:05:09', NULL,
    '6F9619FF-8B86-D011-B42D-00C04FC964FF'
);
CREATE TABLE w (id int, word varchar(10), v int);
INSERT INTO w VALUES (1, 'b', 1), (2, 'A', 2), (3, 'a ', NULL), (4, NULL, 4), (5, 'B', 5), (6, 'é', 6), (7, 'f', 7)
GO
DROP TABLE IF EXISTS r2, r, t, s, k;
CREATE TABLE t (id int, name varchar(5), qty int);
INSERT INTO t VALUES (1, 'ab', NULL), (2, 'Ab', 5), (3, 'c', 7);
CREATE TABLE s (id int, qty int);
INSERT INTO s VALUES (1, 9), (4, 8);
CREATE TABLE k (id int IDENTITY, a int, b int DEFAULT 6);
INSERT INTO k (a) VALUES (1), (2), (3)
