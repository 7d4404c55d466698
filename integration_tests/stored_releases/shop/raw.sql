create schema raw;
create table raw.customers as
from (values (1, 'ada@shop.example', 'active'), (2, 'bo@shop.example', 'paused')) as t (id, email, status);
create table raw.orders as
select n::int as id, n::int as customer_id, 1250 * n::int as cents from range(1, 3) as t (n);
create table raw.calls as
from (values (1, 'phone'), (2, 'telephone'), (3, null), (4, 'pigeon')) as t (id, channel);
create table raw.rates as select 1 as id, 10 as amount;
create table raw.stock as select 1 as id, 5 as amount;
