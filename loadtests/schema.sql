CREATE EXTENSION pg_stat_statements;

CREATE PROCEDURE test(x bigint) LANGUAGE plpgsql AS 'BEGIN END';

-- 20 MB
CREATE TABLE wide AS SELECT n AS id, repeat(md5(n::text), 31) AS body FROM generate_series(1, 20000) n;

CREATE TABLE shop_customer (
    id bigint PRIMARY KEY,
    email text,
    first_name text,
    last_name text,
    is_active boolean DEFAULT true,
    date_joined timestamptz DEFAULT now()
);
CREATE TABLE shop_order (
    id bigint PRIMARY KEY,
    customer_id bigint,
    reference text,
    status text DEFAULT 'paid',
    currency text DEFAULT 'EUR',
    total_amount numeric DEFAULT 99.50,
    tax_amount numeric DEFAULT 15.89,
    shipping_method text,
    shipping_address text,
    created_at timestamptz DEFAULT now(),
    updated_at timestamptz DEFAULT now(),
    deleted_at timestamptz
);
INSERT INTO shop_customer (id, email) SELECT n, n || '@example.com' FROM generate_series(1, 1000) n;
INSERT INTO shop_order (id, customer_id, reference)
SELECT n, n % 1000 + 1, md5(n::text) FROM generate_series(1, 10000) n;
