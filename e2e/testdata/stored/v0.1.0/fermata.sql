BEGIN;
CREATE TABLE goose_db_version (
		id INTEGER PRIMARY KEY AUTOINCREMENT,
		version_id INTEGER NOT NULL,
		is_applied INTEGER NOT NULL,
		tstamp TIMESTAMP DEFAULT (datetime('now'))
	);
CREATE TABLE executions (
    seq             INTEGER PRIMARY KEY AUTOINCREMENT,
    id              TEXT NOT NULL UNIQUE,
    user_name       TEXT NOT NULL,
    idempotency_key TEXT,
    continues       TEXT,
    home            TEXT NOT NULL,
    created_at      BIGINT NOT NULL,
    status          TEXT NOT NULL,
    pause_reason    TEXT NOT NULL,
    detail          TEXT NOT NULL,
    outcome_unknown BOOLEAN NOT NULL,
    updated_at      BIGINT NOT NULL,
    wake_at         BIGINT, -- null once it has ended
    owner           TEXT NOT NULL,
    fence           BIGINT NOT NULL,
    length          BIGINT NOT NULL
);
CREATE UNIQUE INDEX executions_by_key ON executions (user_name, idempotency_key) WHERE idempotency_key IS NOT NULL;
CREATE UNIQUE INDEX executions_by_continues ON executions (continues) WHERE continues IS NOT NULL;
CREATE INDEX executions_by_wake ON executions (wake_at) WHERE wake_at IS NOT NULL;
CREATE TABLE journal (
    execution BIGINT NOT NULL,
    position  BIGINT NOT NULL,
    entries   BLOB NOT NULL,
    PRIMARY KEY (execution, position)
);
CREATE TABLE letters (
    execution_id TEXT NOT NULL,
    id           TEXT NOT NULL,
    body         BLOB NOT NULL,
    PRIMARY KEY (execution_id, id)
);
CREATE TABLE expiring (
    name       TEXT PRIMARY KEY,
    expires_at BIGINT NOT NULL,
    value      BLOB NOT NULL
);
CREATE INDEX expiring_by_time ON expiring (expires_at);
INSERT INTO goose_db_version VALUES (1, 0, 1, '2027-01-02 08:52:13');
INSERT INTO goose_db_version VALUES (2, 1, 1, '2027-01-02 08:52:13');
INSERT INTO executions VALUES (1, 'ex_BZUF25P3P4G3DCCUJ36WRMRO4R', 'admin', NULL, NULL, '{"name":"/stored-site/fermata.yaml","sources":{"shop":"http://stored-shop.invalid","trusted":"http://stored-shop.invalid"}}', 1798879938299, 'paused', 'approval', 'Approve operation: shop.refund', 0, 1798879938342, 4952479938342, 'U74MIKFNMTDNKXAXOTPZ4DWLCW', 0, 19);
INSERT INTO executions VALUES (2, 'ex_3WOYK7Q3OR3BXQDH7CW5T7TSNB', 'admin', NULL, NULL, '{"name":"/stored-site/fermata.yaml","sources":{"shop":"http://stored-shop.invalid","trusted":"http://stored-shop.invalid"}}', 1798879938344, 'paused', 'approval', 'Ship it?', 0, 1798879938345, 4952479938345, 'U74MIKFNMTDNKXAXOTPZ4DWLCW', 0, 5);
INSERT INTO executions VALUES (3, 'ex_OY3AZ3NQRXSXVUBTK5XBEEEJHM', 'admin', NULL, NULL, '{"name":"/stored-site/fermata.yaml","sources":{"shop":"http://stored-shop.invalid","trusted":"http://stored-shop.invalid"}}', 1798879938349, 'paused', 'tool', 'lookUp', 0, 1798879938383, 4952479938383, 'U74MIKFNMTDNKXAXOTPZ4DWLCW', 0, 9);
INSERT INTO executions VALUES (4, 'ex_6WXSUDATREQLSUBUV4HDJLITBZ', 'admin', NULL, NULL, '{"name":"/stored-site/fermata.yaml","sources":{"shop":"http://stored-shop.invalid","trusted":"http://stored-shop.invalid"}}', 1798879938385, 'success', '', '', 0, 1798879938432, NULL, '', 0, 11);
INSERT INTO executions VALUES (5, 'ex_NPBOB5KYFWF2TUGTP3Q64OWTEP', 'admin', NULL, NULL, '{"name":"/stored-site/fermata.yaml","sources":{"shop":"http://stored-shop.invalid","trusted":"http://stored-shop.invalid"}}', 1798879938433, 'paused', 'llm', 'llm.classify', 0, 1798879938440, 4952479938436, 'U74MIKFNMTDNKXAXOTPZ4DWLCW', 0, 12);
INSERT INTO executions VALUES (6, 'ex_O6FPK2ZKOUG434JW7JA2UFFZIS', 'admin', NULL, NULL, '{"name":"/stored-site/fermata.yaml","sources":{"shop":"http://stored-shop.invalid","trusted":"http://stored-shop.invalid"}}', 1798879938443, 'paused', 'embedding', 'embedding.search', 0, 1798879938452, 4952479938452, 'U74MIKFNMTDNKXAXOTPZ4DWLCW', 0, 10);
INSERT INTO executions VALUES (7, 'ex_QURJD6SLNX6C5XW3UAYRUV3ODP', 'admin', NULL, NULL, '{"name":"/stored-site/fermata.yaml","sources":{"shop":"http://stored-shop.invalid","trusted":"http://stored-shop.invalid"}}', 1798879938454, 'paused', 'approval', 'Approve operation: shop.refund', 0, 1798879938477, 4952479938477, 'U74MIKFNMTDNKXAXOTPZ4DWLCW', 0, 12);
INSERT INTO executions VALUES (8, 'ex_IIGVNWV2K7JC3W36ADTXEBADM2', 'admin', NULL, NULL, '{"name":"/stored-site/fermata.yaml","sources":{"shop":"http://stored-shop.invalid","trusted":"http://stored-shop.invalid"}}', 1798879938480, 'paused', 'approval', 'Go on?', 0, 1798879938545, 4952479938545, 'U74MIKFNMTDNKXAXOTPZ4DWLCW', 0, 12);
INSERT INTO executions VALUES (9, 'ex_WMKDDL3WJNOSDG2EB2V23XLAXF', 'admin', NULL, NULL, '{"name":"/stored-site/fermata.yaml","sources":{"shop":"http://stored-shop.invalid","trusted":"http://stored-shop.invalid"}}', 1798879938547, 'paused', 'approval', 'Approve operation: shop.refund', 0, 1798879938550, 4952479938550, 'U74MIKFNMTDNKXAXOTPZ4DWLCW', 0, 14);
INSERT INTO executions VALUES (10, 'ex_VYMDAIBA733AKPVFHS46FDE4YJ', 'admin', NULL, NULL, '{"name":"/stored-site/fermata.yaml","sources":{"shop":"http://stored-shop.invalid","trusted":"http://stored-shop.invalid"}}', 1798879938552, 'paused', 'llm', 'llm.call', 0, 1798879938579, 4952479938579, 'U74MIKFNMTDNKXAXOTPZ4DWLCW', 0, 20);
INSERT INTO executions VALUES (11, 'ex_U3NOWYXBX6VHMQP2ORZGIO4PGS', 'admin', NULL, NULL, '{"name":"/stored-site/fermata.yaml","sources":{"shop":"http://stored-shop.invalid","trusted":"http://stored-shop.invalid"}}', 1798879938580, 'error', '', 'TypeError: Cannot read property ''length'' of undefined', 0, 1798879938609, NULL, '', 0, 11);
INSERT INTO executions VALUES (12, 'ex_FVT3MTV767WTNHX7FYVEH6MICC', 'admin', NULL, 'ex_U3NOWYXBX6VHMQP2ORZGIO4PGS', '{"name":"/stored-site/fermata.yaml","sources":{"shop":"http://stored-shop.invalid","trusted":"http://stored-shop.invalid"}}', 1798879938610, 'paused', 'approval', 'Try again?', 0, 1798879938613, 4952479938613, 'U74MIKFNMTDNKXAXOTPZ4DWLCW', 0, 5);
INSERT INTO executions VALUES (13, 'ex_LII4SCTDNRCQWLXKMUNBHBN224', 'admin', NULL, NULL, '{"name":"/stored-site/fermata.yaml","sources":{"shop":"http://stored-shop.invalid","trusted":"http://stored-shop.invalid"}}', 1798879938616, 'paused', 'tool', 'lookUp', 0, 1798879938618, 4952479938618, 'U74MIKFNMTDNKXAXOTPZ4DWLCW', 0, 9);
INSERT INTO executions VALUES (14, 'ex_E2JYCYKNB4E5XGVZBMOCP23IBB', 'admin', NULL, NULL, '{"name":"/stored-site/fermata.yaml","sources":{"shop":"http://stored-shop.invalid","trusted":"http://stored-shop.invalid"}}', 1798879938619, 'running', '', '', 0, 1798879938633, 0, 'U74MIKFNMTDNKXAXOTPZ4DWLCW', 0, 8);
INSERT INTO executions VALUES (15, 'ex_OROZ2YNLLT64Y74NQC4KMC7SNB', 'admin', NULL, NULL, '{"name":"/stored-site/fermata.yaml","sources":{"shop":"http://stored-shop.invalid","trusted":"http://stored-shop.invalid"}}', 1798879938635, 'paused', 'approval', 'Go on?', 0, 1798879938670, 1798879940669, 'U74MIKFNMTDNKXAXOTPZ4DWLCW', 0, 9);
INSERT INTO journal VALUES (1, 0, CAST('{"at":1798879938299,"start":{"format":1,"sandbox":1,"program":{"code":"\n\tconst order = await api.shop.getOrder({id: 7})\n\tawait api.trusted.addNote({text: \"refunding\"})\n\tconst refund = await api.shop.refund({amount: order.total})\n\treturn refund.amount","context":{"order":7}},"caller":{"user":"admin","permissions":["admin"]},"seed":"o/ycFGHy9M84WrN7lvgLjRLjw6kHdjhjE5ddbRHcLIk=","clock":1798879938299,"timeout":30000,"pausable":true,"services":{"hasLLM":true,"hasEmbedding":true,"hasTools":true},"tools":[{"name":"lookUp","metadata":{"operationType":"read"}}]}}
{"at":1798879938337,"lookup":{"query":{"source":"shop"},"names":{"found":true}}}
{"at":1798879938337,"lookup":{"query":{"source":"shop","name":"getOrder"},"names":{"found":true,"tool":"shop.getOrder"}}}
{"at":1798879938337,"compiled":"eyJmb3JtYXQiOjF9"}
{"at":1798879938337,"call":"1","request":{"op":"tool","tool":"shop.getOrder","args":{"id":7},"line":2}}
{"at":1798879938338,"call":"1","decision":{"action":"allow"}}
{"at":1798879938338,"call":"1","result":{"value":{"path":"/orders/7","total":25},"clock":1798879938338}}
{"at":1798879938338,"lookup":{"query":{"source":"trusted"},"names":{"found":true}}}
{"at":1798879938338,"lookup":{"query":{"source":"trusted","name":"addNote"},"names":{"found":true,"tool":"trusted.addNote"}}}
{"at":1798879938338,"call":"2","request":{"op":"tool","tool":"trusted.addNote","args":{"text":"refunding"},"line":3}}
{"at":1798879938339,"call":"2","decision":{"action":"allow","write":true,"destination":"http://stored-shop.invalid"}}
{"at":1798879938339,"call":"2","sent":true}
{"at":1798879938339,"progress":{"steps":2,"spent":1663,"computed":1146}}
' AS BLOB));
INSERT INTO journal VALUES (1, 13, CAST('{"at":1798879938342,"call":"2","result":{"value":{"text":"refunding"},"clock":1798879938342}}
{"at":1798879938342,"lookup":{"query":{"source":"shop","name":"refund"},"names":{"found":true,"tool":"shop.refund"}}}
{"at":1798879938342,"call":"3","request":{"op":"tool","tool":"shop.refund","args":{"amount":25},"line":4}}
{"at":1798879938342,"call":"3","decision":{"action":"ask","reason":"writes to this source need approval","write":true,"destination":"http://stored-shop.invalid"}}
{"at":1798879938342,"call":"3","question":{"id":"cb_ZYCF7G6KLDJAICXFF3EVQTU2ZC","type":"approval","operation":"request","payload":{"message":"Approve operation: shop.refund","context":{"tool":"refund","group":"shop","params":{"amount":25},"metadata":{"operationType":"write"}},"gate":{"tool":"shop.refund","destination":"http://stored-shop.invalid","reason":"writes to this source need approval","line":4,"grantable":true}},"expiresAt":4952479938342}}
{"at":1798879938342,"progress":{"steps":3,"spent":2573,"computed":1271}}
' AS BLOB));
INSERT INTO journal VALUES (2, 0, CAST('{"at":1798879938344,"start":{"format":1,"sandbox":1,"program":{"code":"return (await atp.approval.request(\"Ship it?\", context)).approved","context":{"order":7}},"caller":{"user":"admin","permissions":["admin"]},"seed":"A9pDe3c4ejmiRIRPA+FQ0927JDZ+5KJs3V7oiZqfXs4=","clock":1798879938344,"timeout":30000,"pausable":true,"services":{"hasLLM":true,"hasEmbedding":true,"hasTools":true},"tools":[{"name":"lookUp","metadata":{"operationType":"read"}}]}}
{"at":1798879938345,"compiled":"eyJmb3JtYXQiOjF9"}
{"at":1798879938345,"call":"1","request":{"op":"approval.request","args":["Ship it?",{"order":7}],"line":1}}
{"at":1798879938345,"call":"1","question":{"id":"cb_S3GKKUZYN7UDC3YDJWZLTBWNLJ","type":"approval","operation":"request","payload":{"message":"Ship it?","context":{"order":7}},"expiresAt":4952479938345}}
{"at":1798879938345,"progress":{"steps":1,"spent":784,"computed":784}}
' AS BLOB));
INSERT INTO journal VALUES (3, 0, CAST('{"at":1798879938349,"start":{"format":1,"sandbox":1,"program":{"code":"return String((await api.client.lookUp({id: context.order})).found)","context":{"order":7}},"caller":{"user":"admin","permissions":["admin"]},"seed":"qu7umg41RvYItgLoLcHS4M0ejf3cXx0Sd6AbHxWyB+U=","clock":1798879938349,"timeout":30000,"pausable":true,"services":{"hasLLM":true,"hasEmbedding":true,"hasTools":true},"tools":[{"name":"lookUp","metadata":{"operationType":"read"}}]}}
{"at":1798879938382,"lookup":{"query":{"source":"client"},"names":{"found":true}}}
{"at":1798879938382,"lookup":{"query":{"source":"client","name":"lookUp"},"names":{"found":true,"tool":"client.lookUp"}}}
{"at":1798879938383,"compiled":"eyJmb3JtYXQiOjF9"}
{"at":1798879938383,"call":"1","request":{"op":"tool","tool":"client.lookUp","args":{"id":7},"line":1}}
{"at":1798879938383,"call":"1","decision":{"action":"allow"}}
{"at":1798879938383,"call":"1","question":{"id":"cb_Q5TS73ASU667PFCCQ2T2VBURV6","type":"tool","operation":"call","payload":{"toolName":"lookUp","namespace":"client","input":{"id":7}},"expiresAt":4952479938383}}
{"at":1798879938383,"call":"1","sent":true}
{"at":1798879938383,"progress":{"steps":1,"spent":1022,"computed":1022}}
' AS BLOB));
INSERT INTO journal VALUES (4, 0, CAST('{"at":1798879938385,"start":{"format":1,"sandbox":1,"program":{"code":"return await api.trusted.addNote({text: \"done\"})","context":{"order":7}},"caller":{"user":"admin","permissions":["admin"]},"seed":"zCZMgqfiZqpxNjNYuXWolXchCQKOq44PWMSKh+H8Cbc=","clock":1798879938385,"timeout":30000,"pausable":true,"services":{"hasLLM":true,"hasEmbedding":true,"hasTools":true},"tools":[{"name":"lookUp","metadata":{"operationType":"read"}}]}}
{"at":1798879938430,"lookup":{"query":{"source":"trusted"},"names":{"found":true}}}
{"at":1798879938430,"lookup":{"query":{"source":"trusted","name":"addNote"},"names":{"found":true,"tool":"trusted.addNote"}}}
{"at":1798879938430,"compiled":"eyJmb3JtYXQiOjF9"}
{"at":1798879938430,"call":"1","request":{"op":"tool","tool":"trusted.addNote","args":{"text":"done"},"line":1}}
{"at":1798879938430,"call":"1","decision":{"action":"allow","write":true,"destination":"http://stored-shop.invalid"}}
{"at":1798879938430,"call":"1","sent":true}
{"at":1798879938430,"progress":{"steps":1,"spent":496,"computed":496}}
' AS BLOB));
INSERT INTO journal VALUES (4, 8, CAST('{"at":1798879938432,"call":"1","result":{"value":{"text":"done"},"clock":1798879938432}}
{"at":1798879938432,"progress":{"steps":2,"spent":1016,"computed":568}}
{"at":1798879938432,"result":{"value":{"text":"done"},"status":"success"}}
' AS BLOB));
INSERT INTO journal VALUES (5, 0, CAST('{"at":1798879938433,"start":{"format":1,"sandbox":1,"program":{"code":"\n\t\treturn await Promise.all([\n\t\t\tatp.llm.call(\"Keep or refund?\"),\n\t\t\tatp.llm.classify({text: \"It is fine\", categories: [\"refund\", \"keep\"]}),\n\t\t\tatp.llm.extract({prompt: \"The verdict\", schema: {type: \"string\"}}),\n\t\t])","context":{"order":7}},"caller":{"user":"admin","permissions":["admin"]},"seed":"36OzZ5yGMSAv9WaQ9mKyLINj4xvkDNJLc4Z7UriIx64=","clock":1798879938433,"timeout":30000,"pausable":true,"services":{"hasLLM":true,"hasEmbedding":true,"hasTools":true},"tools":[{"name":"lookUp","metadata":{"operationType":"read"}}]}}
{"at":1798879938436,"compiled":"eyJmb3JtYXQiOjF9"}
{"at":1798879938436,"call":"1","request":{"op":"llm.call","args":["Keep or refund?"],"line":3}}
{"at":1798879938436,"call":"2","request":{"op":"llm.classify","args":[{"text":"It is fine","categories":["refund","keep"]}],"line":4}}
{"at":1798879938436,"call":"3","request":{"op":"llm.extract","args":[{"prompt":"The verdict","schema":{"type":"string"}}],"line":5}}
{"at":1798879938436,"call":"1","question":{"id":"cb_YNJ4QCQ7JVTTN53RNQLM3MAMMU","type":"llm","operation":"call","payload":{"prompt":"Keep or refund?","options":{"prompt":"Keep or refund?"}},"expiresAt":4952479938436}}
{"at":1798879938436,"call":"2","question":{"id":"cb_G6ZN6AUGAFJIDK44XB5VKXOLMX","type":"llm","operation":"classify","payload":{"text":"It is fine","categories":["refund","keep"],"options":{"text":"It is fine","categories":["refund","keep"]}},"expiresAt":4952479938436}}
{"at":1798879938436,"call":"3","question":{"id":"cb_7G5MGXN3QCYMIBF3GJOR3JBYOJ","type":"llm","operation":"extract","payload":{"prompt":"The verdict","schema":{"type":"string"},"options":{"prompt":"The verdict","schema":{"type":"string"}}},"expiresAt":4952479938436}}
{"at":1798879938436,"progress":{"steps":1,"spent":1835,"computed":1835}}
' AS BLOB));
INSERT INTO journal VALUES (5, 9, CAST('{"at":1798879938440,"call":"1","answer":{"by":"admin"}}
{"at":1798879938440,"call":"1","result":{"value":"keep","clock":1798879938440}}
{"at":1798879938440,"progress":{"steps":2,"spent":2534,"computed":2534}}
' AS BLOB));
INSERT INTO journal VALUES (6, 0, CAST('{"at":1798879938443,"start":{"format":1,"sandbox":1,"program":{"code":"\n\t\tawait atp.embedding.embed(\"The mug arrived broken\")\n\t\tconst [best] = await atp.embedding.search(\"damaged goods\")\n\t\treturn [best.text, best.similarity]","context":{"order":7}},"caller":{"user":"admin","permissions":["admin"]},"seed":"3YoyuxjQuFi14hbdY9TuD6+65x5ljkCvcqWHzTPtjHY=","clock":1798879938443,"timeout":30000,"pausable":true,"services":{"hasLLM":true,"hasEmbedding":true,"hasTools":true},"tools":[{"name":"lookUp","metadata":{"operationType":"read"}}]}}
{"at":1798879938447,"compiled":"eyJmb3JtYXQiOjF9"}
{"at":1798879938447,"call":"1","request":{"op":"embedding.embed","args":{"text":"The mug arrived broken","input":"The mug arrived broken","ids":["emb_c31731f9d2231cd6"]},"line":2}}
{"at":1798879938447,"call":"1","question":{"id":"cb_FO5CMF2572KQBHDUGHG2UZYXEZ","type":"embedding","operation":"embed","payload":{"text":"The mug arrived broken","input":"The mug arrived broken","ids":["emb_c31731f9d2231cd6"]},"expiresAt":4952479938447}}
{"at":1798879938447,"progress":{"steps":1,"drawn":1,"spent":4356,"computed":4356}}
' AS BLOB));
INSERT INTO journal VALUES (6, 5, CAST('{"at":1798879938451,"call":"1","answer":{"by":"admin"}}
{"at":1798879938451,"call":"1","result":{"value":[0,1],"clock":1798879938451}}
{"at":1798879938452,"call":"2","request":{"op":"embedding.search","args":{"text":"damaged goods","query":"damaged goods"},"line":3}}
{"at":1798879938452,"call":"2","question":{"id":"cb_VAMVKMG5BJAW2W4X6NBVER3PIU","type":"embedding","operation":"search","payload":{"text":"damaged goods","query":"damaged goods"},"expiresAt":4952479938452}}
{"at":1798879938452,"progress":{"steps":2,"drawn":1,"spent":5928,"computed":5928}}
' AS BLOB));
INSERT INTO journal VALUES (7, 0, CAST('{"at":1798879938454,"start":{"format":1,"sandbox":1,"program":{"code":"\n\t\tenum Share { Half = 2 }\n\t\tinterface Order { total: number }\n\t\tconst order: Order = await api.shop.getOrder({id: context.order})\n\t\treturn (await api.shop.refund({amount: order.total / Share.Half}) as {amount: number}).amount","context":{"order":7}},"caller":{"user":"admin","permissions":["admin"]},"seed":"7gTwyQRcbu3qLQzJdcSVpEtFxsFQKqh7qcznW6Dgywo=","clock":1798879938454,"timeout":30000,"pausable":true,"services":{"hasLLM":true,"hasEmbedding":true,"hasTools":true},"tools":[{"name":"lookUp","metadata":{"operationType":"read"}}]}}
{"at":1798879938475,"lookup":{"query":{"source":"shop"},"names":{"found":true}}}
{"at":1798879938475,"lookup":{"query":{"source":"shop","name":"getOrder"},"names":{"found":true,"tool":"shop.getOrder"}}}
{"at":1798879938475,"compiled":"eyJmb3JtYXQiOjEsImNvZGUiOiIoYXN5bmMgKCkgPT4ge1xuICBsZXQgU2hhcmU7XG4gICgoU2hhcmUyKSA9PiB7XG4gICAgU2hhcmUyW1NoYXJlMltcIkhhbGZcIl0gPSAyXSA9IFwiSGFsZlwiO1xuICB9KShTaGFyZSB8fCAoU2hhcmUgPSB7fSkpO1xuICBjb25zdCBvcmRlciA9IGF3YWl0IGFwaS5zaG9wLmdldE9yZGVyKHsgaWQ6IGNvbnRleHQub3JkZXIgfSk7XG4gIHJldHVybiAoYXdhaXQgYXBpLnNob3AucmVmdW5kKHsgYW1vdW50OiBvcmRlci50b3RhbCAvIDIgLyogSGFsZiAqLyB9KSkuYW1vdW50O1xufSkoKTtcbiIsIm1hcCI6IntcbiAgXCJ2ZXJzaW9uXCI6IDMsXG4gIFwic291cmNlc1wiOiBbXCI8c3RkaW4+XCJdLFxuICBcIm1hcHBpbmdzXCI6IFwiQ0FBQyxZQUFTO0FBQ1IsTUFBSztBQUFMLElBQUtBLFdBQUw7QUFBYSxJQUFBQSxjQUFBLFVBQU8sS0FBUDtBQUFBLEtBQVI7QUFFTCxRQUFNLFFBQWUsTUFBTSxJQUFJLEtBQUssU0FBUyxFQUFDLElBQUksUUFBUSxNQUFLLENBQUM7QUFDaEUsVUFBUSxNQUFNLElBQUksS0FBSyxPQUFPLEVBQUMsUUFBUSxNQUFNLFFBQVEsYUFBVSxDQUFDLEdBQXVCO0FBQ3pGLEdBQUc7XCIsXG4gIFwibmFtZXNcIjogW1wiU2hhcmVcIl1cbn1cbiJ9"}
{"at":1798879938475,"call":"1","request":{"op":"tool","tool":"shop.getOrder","args":{"id":7},"line":4}}
{"at":1798879938475,"call":"1","decision":{"action":"allow"}}
{"at":1798879938476,"call":"1","result":{"value":{"path":"/orders/7","total":25},"clock":1798879938476}}
{"at":1798879938476,"lookup":{"query":{"source":"shop","name":"refund"},"names":{"found":true,"tool":"shop.refund"}}}
{"at":1798879938476,"call":"2","request":{"op":"tool","tool":"shop.refund","args":{"amount":12.5},"line":5}}
{"at":1798879938476,"call":"2","decision":{"action":"ask","reason":"writes to this source need approval","write":true,"destination":"http://stored-shop.invalid"}}
{"at":1798879938477,"call":"2","question":{"id":"cb_TFW7FLDLV2NCUUQQB6YRX3N76T","type":"approval","operation":"request","payload":{"message":"Approve operation: shop.refund","context":{"tool":"refund","group":"shop","params":{"amount":12.5},"metadata":{"operationType":"write"}},"gate":{"tool":"shop.refund","destination":"http://stored-shop.invalid","reason":"writes to this source need approval","line":5,"grantable":true}},"expiresAt":4952479938477}}
{"at":1798879938477,"progress":{"steps":2,"spent":8107,"computed":7483}}
' AS BLOB));
INSERT INTO journal VALUES (8, 0, CAST('{"at":1798879938480,"start":{"format":1,"sandbox":1,"program":{"code":"\n\t\tconst text = [Math.random(), crypto.randomUUID(), Date.now()].join()\n\t\tconst echo = await api.trusted.addNote({text})\n\t\tawait atp.approval.request(\"Go on?\")\n\t\treturn echo.text === text","context":{"order":7}},"caller":{"user":"admin","permissions":["admin"]},"seed":"macoswiBJ5UDt4zSPeIzFBgnJhNY4XR+jcvZYfyB+MI=","clock":1798879938480,"timeout":30000,"pausable":true,"services":{"hasLLM":true,"hasEmbedding":true,"hasTools":true},"tools":[{"name":"lookUp","metadata":{"operationType":"read"}}]}}
{"at":1798879938543,"lookup":{"query":{"source":"trusted"},"names":{"found":true}}}
{"at":1798879938543,"lookup":{"query":{"source":"trusted","name":"addNote"},"names":{"found":true,"tool":"trusted.addNote"}}}
{"at":1798879938544,"compiled":"eyJmb3JtYXQiOjF9"}
{"at":1798879938544,"call":"1","request":{"op":"tool","tool":"trusted.addNote","args":{"text":"0.27868860013664265,4bdaedf3-7332-4310-a833-b7fd3399d3f2,1798879938480"},"line":3}}
{"at":1798879938544,"call":"1","decision":{"action":"allow","write":true,"destination":"http://stored-shop.invalid"}}
{"at":1798879938544,"call":"1","sent":true}
{"at":1798879938544,"progress":{"steps":1,"drawn":3,"spent":2525,"computed":2525}}
' AS BLOB));
INSERT INTO journal VALUES (8, 8, CAST('{"at":1798879938545,"call":"1","result":{"value":{"text":"0.27868860013664265,4bdaedf3-7332-4310-a833-b7fd3399d3f2,1798879938480"},"clock":1798879938545}}
{"at":1798879938545,"call":"2","request":{"op":"approval.request","args":["Go on?"],"line":4}}
{"at":1798879938545,"call":"2","question":{"id":"cb_4JR7TCDQPOYCNLA55JJPMKHBH4","type":"approval","operation":"request","payload":{"message":"Go on?"},"expiresAt":4952479938545}}
{"at":1798879938545,"progress":{"steps":2,"drawn":3,"spent":3213,"computed":2682}}
' AS BLOB));
INSERT INTO journal VALUES (9, 0, CAST('{"at":1798879938547,"start":{"format":1,"sandbox":1,"program":{"code":"\n\t\tconst first = await api.shop.refund({amount: 1}).catch(error => error.code)\n\t\treturn [first, (await api.shop.refund({amount: 2})).amount]","context":{"order":7}},"caller":{"user":"admin","permissions":["admin"]},"seed":"gdTlPwADqmE2CtvIMgL9cOnrOLQq3cSAt5/bkA0KJKs=","clock":1798879938547,"timeout":30000,"pausable":true,"services":{"hasLLM":true,"hasEmbedding":true,"hasTools":true},"tools":[{"name":"lookUp","metadata":{"operationType":"read"}}]}}
{"at":1798879938547,"lookup":{"query":{"source":"shop"},"names":{"found":true}}}
{"at":1798879938547,"lookup":{"query":{"source":"shop","name":"refund"},"names":{"found":true,"tool":"shop.refund"}}}
{"at":1798879938548,"compiled":"eyJmb3JtYXQiOjF9"}
{"at":1798879938548,"call":"1","request":{"op":"tool","tool":"shop.refund","args":{"amount":1},"line":2}}
{"at":1798879938548,"call":"1","decision":{"action":"ask","reason":"writes to this source need approval","write":true,"destination":"http://stored-shop.invalid"}}
{"at":1798879938548,"call":"1","question":{"id":"cb_NO5C72HQS62FHTF7JTXMXRXGHJ","type":"approval","operation":"request","payload":{"message":"Approve operation: shop.refund","context":{"tool":"refund","group":"shop","params":{"amount":1},"metadata":{"operationType":"write"}},"gate":{"tool":"shop.refund","destination":"http://stored-shop.invalid","reason":"writes to this source need approval","line":2,"grantable":true}},"expiresAt":4952479938548}}
{"at":1798879938548,"progress":{"steps":1,"spent":938,"computed":938}}
' AS BLOB));
INSERT INTO journal VALUES (9, 8, CAST('{"at":1798879938550,"call":"1","answer":{"by":"admin","approved":false}}
{"at":1798879938550,"call":"1","result":{"error":{"code":"APPROVAL_DENIED","message":"shop.refund was denied","hint":"It was not run. Do not try again unless the person asks for it."},"clock":1798879938550}}
{"at":1798879938550,"call":"2","request":{"op":"tool","tool":"shop.refund","args":{"amount":2},"line":3}}
{"at":1798879938550,"call":"2","decision":{"action":"ask","reason":"writes to this source need approval","write":true,"destination":"http://stored-shop.invalid"}}
{"at":1798879938550,"call":"2","question":{"id":"cb_NKUKE4DSRQ6HDU4PZU4GI4XZKO","type":"approval","operation":"request","payload":{"message":"Approve operation: shop.refund","context":{"tool":"refund","group":"shop","params":{"amount":2},"metadata":{"operationType":"write"}},"gate":{"tool":"shop.refund","destination":"http://stored-shop.invalid","reason":"writes to this source need approval","line":3,"grantable":true}},"expiresAt":4952479938550}}
{"at":1798879938550,"progress":{"steps":2,"spent":1543,"computed":1543}}
' AS BLOB));
INSERT INTO journal VALUES (10, 0, CAST('{"at":1798879938552,"start":{"format":1,"sandbox":1,"program":{"code":"\n\t\tfor (const amount of [1, 2]) await api.shop.refund({id: 7, amount})\n\t\tawait atp.llm.call(\"Halfway\")\n\t\tfor (const amount of [3, 4]) await api.shop.refund({id: 7, amount})\n\t\treturn \"refunded\"","context":{"order":7}},"caller":{"user":"admin","permissions":["admin"]},"seed":"e/xHf1/ZoHVhrLUkTrPLRHAQgaKtZG77xKgz5vwPzWQ=","clock":1798879938552,"timeout":30000,"pausable":true,"services":{"hasLLM":true,"hasEmbedding":true,"hasTools":true},"tools":[{"name":"lookUp","metadata":{"operationType":"read"}}]}}
{"at":1798879938574,"lookup":{"query":{"source":"shop"},"names":{"found":true}}}
{"at":1798879938574,"lookup":{"query":{"source":"shop","name":"refund"},"names":{"found":true,"tool":"shop.refund"}}}
{"at":1798879938574,"compiled":"eyJmb3JtYXQiOjF9"}
{"at":1798879938574,"call":"1","request":{"op":"tool","tool":"shop.refund","args":{"id":7,"amount":1},"line":2}}
{"at":1798879938574,"call":"1","decision":{"action":"ask","reason":"writes to this source need approval","write":true,"destination":"http://stored-shop.invalid"}}
{"at":1798879938574,"call":"1","question":{"id":"cb_NWF3IO7HSL6FCNPS5X44BR36G2","type":"approval","operation":"request","payload":{"message":"Approve operation: shop.refund","context":{"tool":"refund","group":"shop","params":{"id":7,"amount":1},"metadata":{"operationType":"write"}},"gate":{"tool":"shop.refund","destination":"http://stored-shop.invalid","reason":"writes to this source need approval","line":2,"grantable":true}},"expiresAt":4952479938574}}
{"at":1798879938574,"progress":{"steps":1,"spent":3415,"computed":3415}}
' AS BLOB));
INSERT INTO journal VALUES (10, 8, CAST('{"at":1798879938577,"call":"1","answer":{"by":"admin","approved":true,"grant":{"calls":2,"arguments":{"id":7}}}}
{"at":1798879938577,"call":"1","decision":{"action":"allow","reason":"approved","write":true,"destination":"http://stored-shop.invalid"}}
{"at":1798879938577,"call":"1","sent":true}
' AS BLOB));
INSERT INTO journal VALUES (10, 11, CAST('{"at":1798879938578,"call":"1","result":{"value":{"id":7,"amount":1},"clock":1798879938578}}
{"at":1798879938578,"call":"2","request":{"op":"tool","tool":"shop.refund","args":{"id":7,"amount":2},"line":2}}
{"at":1798879938578,"call":"2","decision":{"action":"allow","reason":"granted","write":true,"grant":"cb_NWF3IO7HSL6FCNPS5X44BR36G2","destination":"http://stored-shop.invalid"}}
{"at":1798879938578,"call":"2","sent":true}
{"at":1798879938578,"progress":{"steps":2,"spent":3836,"computed":3526}}
' AS BLOB));
INSERT INTO journal VALUES (10, 16, CAST('{"at":1798879938578,"call":"2","result":{"value":{"id":7,"amount":2},"clock":1798879938578}}
{"at":1798879938578,"call":"3","request":{"op":"llm.call","args":["Halfway"],"line":3}}
{"at":1798879938579,"call":"3","question":{"id":"cb_3LY2VUUKQ4Y5CSGNATXFITPYEL","type":"llm","operation":"call","payload":{"prompt":"Halfway","options":{"prompt":"Halfway"}},"expiresAt":4952479938579}}
{"at":1798879938579,"progress":{"steps":3,"spent":4178,"computed":3641}}
' AS BLOB));
INSERT INTO journal VALUES (11, 0, CAST('{"at":1798879938580,"start":{"format":1,"sandbox":1,"program":{"code":"const note = await api.trusted.addNote({text: String(Math.random())});return note.txet.length","context":{"order":7}},"caller":{"user":"admin","permissions":["admin"]},"seed":"jbP+KiYOVCR1BG/cuZ1alFtzVfp8UAXlmPxWBF2SSS8=","clock":1798879938580,"timeout":30000,"pausable":true,"services":{"hasLLM":true,"hasEmbedding":true,"hasTools":true},"tools":[{"name":"lookUp","metadata":{"operationType":"read"}}]}}
{"at":1798879938599,"lookup":{"query":{"source":"trusted"},"names":{"found":true}}}
{"at":1798879938599,"lookup":{"query":{"source":"trusted","name":"addNote"},"names":{"found":true,"tool":"trusted.addNote"}}}
{"at":1798879938603,"compiled":"eyJmb3JtYXQiOjF9"}
{"at":1798879938603,"call":"1","request":{"op":"tool","tool":"trusted.addNote","args":{"text":"0.8449843512118977"},"line":1}}
{"at":1798879938603,"call":"1","decision":{"action":"allow","write":true,"destination":"http://stored-shop.invalid"}}
{"at":1798879938603,"call":"1","sent":true}
{"at":1798879938603,"progress":{"steps":1,"drawn":1,"spent":4591,"computed":4591}}
' AS BLOB));
INSERT INTO journal VALUES (11, 8, CAST('{"at":1798879938608,"call":"1","result":{"value":{"text":"0.8449843512118977"},"clock":1798879938608}}
{"at":1798879938609,"progress":{"steps":2,"drawn":1,"spent":5424,"computed":4735}}
{"at":1798879938609,"result":{"error":{"code":"SCRIPT_ERROR","name":"TypeError","message":"Cannot read property ''length'' of undefined","line":1,"column":88,"excerpt":"const note = await api.trusted.addNote({text: String(Math.random())});return note.txet.length"},"status":"error"}}
' AS BLOB));
INSERT INTO journal VALUES (12, 0, CAST('{"at":1798879938611,"start":{"format":1,"sandbox":1,"program":{"code":"await atp.approval.request(\"Try again?\");const note = await api.trusted.addNote({text: String(Math.random())});return typeof note.text","context":{"order":7}},"caller":{"user":"admin","permissions":["admin"]},"seed":"R5HsJWGS8wf2C0+RIIt2ux0+1KMxUveTLrZshA/TH34=","clock":1798879938580,"timeout":30000,"pausable":true,"inheritance":{"from":"ex_U3NOWYXBX6VHMQP2ORZGIO4PGS","draws":[{"seed":"jbP+KiYOVCR1BG/cuZ1alFtzVfp8UAXlmPxWBF2SSS8=","count":1}],"calls":[{"op":"tool","tool":"trusted.addNote","args":{"text":"0.8449843512118977"},"write":true,"completed":true,"result":{"value":{"text":"0.8449843512118977"},"clock":1798879938608}}]}}}
' AS BLOB));
INSERT INTO journal VALUES (12, 1, CAST('{"at":1798879938613,"compiled":"eyJmb3JtYXQiOjF9"}
{"at":1798879938613,"call":"1","request":{"op":"approval.request","args":["Try again?"],"line":1}}
{"at":1798879938613,"call":"1","question":{"id":"cb_6NPXDF6Z3YNB4VVYIKLXEYRUMC","type":"approval","operation":"request","payload":{"message":"Try again?"},"expiresAt":4952479938613}}
{"at":1798879938613,"progress":{"steps":1,"spent":512,"computed":512}}
' AS BLOB));
INSERT INTO journal VALUES (13, 0, CAST('{"at":1798879938616,"start":{"format":1,"sandbox":1,"program":{"code":"return Object.keys(await api.client.lookUp({}))"},"caller":{"user":"admin","permissions":["admin"],"session":"ses_VYFFIN7LJXQQOR6FBQS65EDAU4"},"seed":"dS60uzRiNhWGNQ3DOtkD6Aw47xZX6kRhk4Tc8a9W5Gk=","clock":1798879938616,"timeout":30000,"pausable":true,"services":{"hasTools":true},"tools":[{"name":"lookUp","metadata":{"operationType":"read"}}]}}
{"at":1798879938617,"lookup":{"query":{"source":"client"},"names":{"found":true}}}
{"at":1798879938617,"lookup":{"query":{"source":"client","name":"lookUp"},"names":{"found":true,"tool":"client.lookUp"}}}
{"at":1798879938618,"compiled":"eyJmb3JtYXQiOjF9"}
{"at":1798879938618,"call":"1","request":{"op":"tool","tool":"client.lookUp","args":{},"line":1}}
{"at":1798879938618,"call":"1","decision":{"action":"allow"}}
{"at":1798879938618,"call":"1","question":{"id":"cb_HA5YQTMOZTAB3NYUVSFUKBHPKA","type":"tool","operation":"call","payload":{"toolName":"lookUp","namespace":"client","input":{}},"expiresAt":4952479938618}}
{"at":1798879938618,"call":"1","sent":true}
{"at":1798879938618,"progress":{"steps":1,"spent":1869,"computed":1869}}
' AS BLOB));
INSERT INTO journal VALUES (14, 0, CAST('{"at":1798879938619,"start":{"format":1,"sandbox":1,"program":{"code":"return await api.trusted.addNote({text: \"cut off\"}).catch(error => error.code)"},"caller":{"user":"admin","permissions":["admin"]},"seed":"4llszn3dcTtSai3SWI4n4W6zg+Z5PiNTGXuJ6ZQ/jWI=","clock":1798879938619,"timeout":30000,"pausable":true}}
' AS BLOB));
INSERT INTO journal VALUES (14, 1, CAST('{"at":1798879938632,"lookup":{"query":{"source":"trusted"},"names":{"found":true}}}
{"at":1798879938632,"lookup":{"query":{"source":"trusted","name":"addNote"},"names":{"found":true,"tool":"trusted.addNote"}}}
{"at":1798879938633,"compiled":"eyJmb3JtYXQiOjF9"}
{"at":1798879938633,"call":"1","request":{"op":"tool","tool":"trusted.addNote","args":{"text":"cut off"},"line":1}}
{"at":1798879938633,"call":"1","decision":{"action":"allow","write":true,"destination":"http://stored-shop.invalid"}}
{"at":1798879938633,"call":"1","sent":true}
{"at":1798879938633,"progress":{"steps":1,"spent":1604,"computed":1604}}
' AS BLOB));
INSERT INTO journal VALUES (15, 0, CAST('{"at":1798879938635,"start":{"format":1,"sandbox":1,"program":{"code":"\n\t\tconst after = (ms, value) => new Promise(resolve => setTimeout(resolve, ms, value))\n\t\tconst fired = await after(1, \"fired\")\n\t\tconst [first] = await Promise.all([Promise.race([after(1e13, \"far off\"), after(2000, \"overdue\")]), atp.approval.request(\"Go on?\")])\n\t\treturn [fired, first]","context":{"order":7}},"caller":{"user":"admin","permissions":["admin"]},"seed":"uhNF7mBzEjDR2Hl2KeAQVS5BptHjq3BwZbg0ZsPtBOY=","clock":1798879938635,"timeout":30000,"pausable":true,"services":{"hasLLM":true,"hasEmbedding":true,"hasTools":true},"tools":[{"name":"lookUp","metadata":{"operationType":"read"}}]}}
{"at":1798879938669,"compiled":"eyJmb3JtYXQiOjF9"}
{"at":1798879938669,"call":"1","request":{"op":"timer","args":1798879938636,"line":2,"due":1798879938636}}
{"at":1798879938669,"call":"1","result":{"clock":1798879938669}}
{"at":1798879938670,"call":"2","request":{"op":"timer","args":1801027422316,"line":2,"due":1801027422316}}
{"at":1798879938670,"call":"3","request":{"op":"timer","args":1798879940669,"line":2,"due":1798879940669}}
{"at":1798879938670,"call":"4","request":{"op":"approval.request","args":["Go on?"],"line":4}}
{"at":1798879938670,"call":"4","question":{"id":"cb_XC23NTQ26XVPF5H2CRHMIS3ZZX","type":"approval","operation":"request","payload":{"message":"Go on?"},"expiresAt":4952479938670}}
{"at":1798879938670,"progress":{"steps":2,"spent":1534,"computed":1534}}
' AS BLOB));
INSERT INTO expiring VALUES ('session/ses_L3IQ4ZDED7TDN7XBI3TRBB6JK4', 4954553533109, CAST('{"principal":{"caller":{"user":"admin","permissions":["admin"],"session":"ses_L3IQ4ZDED7TDN7XBI3TRBB6JK4"}},"keyId":"796d1b165daad19775abd3baa51dd26861bff4d585c8aceaf702c9933d300227"}' AS BLOB));
INSERT INTO expiring VALUES ('session/ses_VYFFIN7LJXQQOR6FBQS65EDAU4', 4954553533000, CAST('{"principal":{"caller":{"user":"admin","permissions":["admin"],"session":"ses_VYFFIN7LJXQQOR6FBQS65EDAU4"},"services":{"hasTools":true},"tools":[{"name":"lookUp","metadata":{"operationType":"read"}}]},"keyId":"796d1b165daad19775abd3baa51dd26861bff4d585c8aceaf702c9933d300227"}' AS BLOB));
COMMIT;
