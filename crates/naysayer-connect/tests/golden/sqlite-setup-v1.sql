CREATE TABLE "naysayer_blocks_c9bf3f11" (seq INTEGER PRIMARY KEY, nonce INTEGER DEFAULT (random()), present INTEGER, key1, key2);
CREATE TRIGGER "naysayer_blocks_c9bf3f11_prune" AFTER INSERT ON "naysayer_blocks_c9bf3f11" WHEN new.seq % 1024 = 0 BEGIN
  DELETE FROM "naysayer_blocks_c9bf3f11" WHERE seq <= new.seq - 250000;
END;
CREATE TRIGGER "naysayer_blocks_c9bf3f11_insert" AFTER INSERT ON "blocks" BEGIN
  INSERT INTO "naysayer_blocks_c9bf3f11" (present, key1, key2) VALUES (1, new."blocker", new."blocked");
END;
CREATE TRIGGER "naysayer_blocks_c9bf3f11_update" AFTER UPDATE ON "blocks" BEGIN
  INSERT INTO "naysayer_blocks_c9bf3f11" (present, key1, key2) SELECT 0, old."blocker", old."blocked" WHERE old."blocker" IS NOT new."blocker" OR old."blocked" IS NOT new."blocked";
  INSERT INTO "naysayer_blocks_c9bf3f11" (present, key1, key2) VALUES (1, new."blocker", new."blocked");
END;
CREATE TRIGGER "naysayer_blocks_c9bf3f11_delete" AFTER DELETE ON "blocks" BEGIN
  INSERT INTO "naysayer_blocks_c9bf3f11" (present, key1, key2) VALUES (0, old."blocker", old."blocked");
END;
CREATE TRIGGER "naysayer_blocks_c9bf3f11_displace_insert" BEFORE INSERT ON "blocks" BEGIN
  INSERT INTO "naysayer_blocks_c9bf3f11" (present, key1, key2) SELECT 0, "blocker", "blocked" FROM "blocks" AS displaced WHERE rowid = new.rowid;
END;
CREATE TRIGGER "naysayer_blocks_c9bf3f11_displace_update" BEFORE UPDATE ON "blocks" WHEN new.rowid IS NOT old.rowid BEGIN
  INSERT INTO "naysayer_blocks_c9bf3f11" (present, key1, key2) SELECT 0, "blocker", "blocked" FROM "blocks" AS displaced WHERE rowid = new.rowid;
END;
INSERT INTO "naysayer_blocks_c9bf3f11" DEFAULT VALUES;
