-- Every write takes a shared lock on this row, so it must exist before a cut-over begins.
INSERT INTO reservation_cutover (name, value) VALUES ('cutover:switch', '')
ON DUPLICATE KEY UPDATE name = name;
