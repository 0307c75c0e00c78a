create table product (
    sku text primary key, name text, price numeric(8, 2), cost numeric(8, 2), stock integer, reorder_level integer
);
create table sale (id integer primary key, sold_on date, sku text, quantity integer, amount numeric(10, 2));
create table click (id integer primary key, page text);
create table basket (id integer primary key, abandoned boolean);
create table till (id integer primary key, takings numeric(10, 2));

create table purchase (sku text primary key, quantity integer);
create table spending (run_id text, total numeric(10, 2));
create table daily_sales (day date primary key, sales integer, revenue numeric(10, 2));
create table click_archive (id integer primary key, page text);
create table sale_fact (id integer primary key, sold_on date, product text, amount numeric(10, 2));
create table supplier_price (sku text primary key, price numeric(8, 2));
create table stock_count (sku text, counted integer);
create table best_seller (place integer primary key, sku text);
create table audit (sale_id integer primary key, correct boolean);
create table shelf_label (sku text primary key, label text);
create table day_total (takings numeric(10, 2))
