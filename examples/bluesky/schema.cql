-- Several records can hold one pair, and the pair stands until the last is deleted. So the record's
-- key comes last in the primary key, and the guards look rows up by the columns before it.

CREATE TABLE blocks (
    actor text,
    subject text,
    rkey text,
    created_at timestamp,
    PRIMARY KEY (actor, subject, rkey)
);

CREATE TABLE list_items (
    list text,
    subject text,
    rkey text,
    created_at timestamp,
    PRIMARY KEY (list, subject, rkey)
);

CREATE TABLE mutes (
    actor text,
    subject text,
    created_at timestamp,
    PRIMARY KEY (actor, subject)
);
