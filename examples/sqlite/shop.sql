CREATE TABLE orders (id TEXT PRIMARY KEY, customer TEXT, euros INTEGER, status TEXT);
INSERT INTO orders VALUES
    ('A1', 'Ann', 12, 'cancelled'),
    ('A2', 'Ann', 45, 'paid'),
    ('B2', 'Bob', 480, 'cancelled');
