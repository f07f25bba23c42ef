CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT NOT NULL);
CREATE TABLE invoices (id INTEGER PRIMARY KEY, customer_id INTEGER NOT NULL, cents INTEGER NOT NULL);
CREATE TABLE payments (id INTEGER PRIMARY KEY, invoice_id INTEGER NOT NULL, cents INTEGER NOT NULL);
INSERT INTO customers VALUES (1, 'Alder'), (2, 'Birch'), (3, 'Cedar'), (4, 'Birch'), (5, 'Elm');
INSERT INTO invoices VALUES (1, 1, 1000), (2, 1, 1000), (3, 2, 700), (4, 3, 900), (5, 4, 700);
INSERT INTO payments VALUES (1, 1, 400), (2, 1, 400), (3, 4, 500), (4, 4, 400);
