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
INSERT INTO goose_db_version VALUES (1, 0, 1, '2027-01-02 08:54:12');
INSERT INTO goose_db_version VALUES (2, 1, 1, '2027-01-02 08:54:12');
INSERT INTO executions VALUES (1, 'ex_FZD7AYL4AKOKS6TPCIIEAQ6PQ4', 'admin', NULL, NULL, '{"name":"/stored-site/fermata.yaml","sources":{"shop":"http://stored-shop.invalid","trusted":"http://stored-shop.invalid"}}', 1798880061777, 'paused', 'approval', 'Approve operation: shop.refund', 0, 1798880061802, 4952480061802, 'YF4K76EKTD42H2XAAYOHIUYDJ7', 0, 19);
INSERT INTO executions VALUES (2, 'ex_WHWANK6DATHDYDQUMEKM7Y7VPU', 'admin', NULL, NULL, '{"name":"/stored-site/fermata.yaml","sources":{"shop":"http://stored-shop.invalid","trusted":"http://stored-shop.invalid"}}', 1798880061804, 'paused', 'approval', 'Ship it?', 0, 1798880061823, 4952480061823, 'YF4K76EKTD42H2XAAYOHIUYDJ7', 0, 5);
INSERT INTO executions VALUES (3, 'ex_CNPEE2A7VXFJLQHMQCU6CTLJJY', 'admin', NULL, NULL, '{"name":"/stored-site/fermata.yaml","sources":{"shop":"http://stored-shop.invalid","trusted":"http://stored-shop.invalid"}}', 1798880061824, 'paused', 'tool', 'lookUp', 0, 1798880061866, 4952480061866, 'YF4K76EKTD42H2XAAYOHIUYDJ7', 0, 9);
INSERT INTO executions VALUES (4, 'ex_Q6DVL2B572TNXJDKYAMIPAN2VY', 'admin', NULL, NULL, '{"name":"/stored-site/fermata.yaml","sources":{"shop":"http://stored-shop.invalid","trusted":"http://stored-shop.invalid"}}', 1798880061868, 'success', '', '', 0, 1798880061872, NULL, '', 0, 11);
INSERT INTO executions VALUES (5, 'ex_UN55TCRCWN4HOXNQSJBLVUNLGY', 'admin', NULL, NULL, '{"name":"/stored-site/fermata.yaml","sources":{"shop":"http://stored-shop.invalid","trusted":"http://stored-shop.invalid"}}', 1798880061874, 'paused', 'llm', 'llm.classify', 0, 1798880061877, 4952480061875, 'YF4K76EKTD42H2XAAYOHIUYDJ7', 0, 12);
INSERT INTO executions VALUES (6, 'ex_ELE4MTD25VS3RSKUNHFIW74CBI', 'admin', NULL, NULL, '{"name":"/stored-site/fermata.yaml","sources":{"shop":"http://stored-shop.invalid","trusted":"http://stored-shop.invalid"}}', 1798880061878, 'paused', 'embedding', 'embedding.search', 0, 1798880061907, 4952480061907, 'YF4K76EKTD42H2XAAYOHIUYDJ7', 0, 10);
INSERT INTO executions VALUES (7, 'ex_J5FQHRURFDVOCRALFVVQAJHTPR', 'admin', NULL, NULL, '{"name":"/stored-site/fermata.yaml","sources":{"shop":"http://stored-shop.invalid","trusted":"http://stored-shop.invalid"}}', 1798880061908, 'paused', 'approval', 'Approve operation: shop.refund', 0, 1798880061935, 4952480061935, 'YF4K76EKTD42H2XAAYOHIUYDJ7', 0, 12);
INSERT INTO executions VALUES (8, 'ex_D3YRTDYKXODEKJKUJBQJQZYGNQ', 'admin', NULL, NULL, '{"name":"/stored-site/fermata.yaml","sources":{"shop":"http://stored-shop.invalid","trusted":"http://stored-shop.invalid"}}', 1798880061937, 'paused', 'approval', 'Go on?', 0, 1798880061942, 4952480061942, 'YF4K76EKTD42H2XAAYOHIUYDJ7', 0, 12);
INSERT INTO executions VALUES (9, 'ex_GOFHJOALPLFFGZGWK5XRBJAGHD', 'admin', NULL, NULL, '{"name":"/stored-site/fermata.yaml","sources":{"shop":"http://stored-shop.invalid","trusted":"http://stored-shop.invalid"}}', 1798880061943, 'paused', 'approval', 'Approve operation: shop.refund', 0, 1798880061988, 4952480061988, 'YF4K76EKTD42H2XAAYOHIUYDJ7', 0, 14);
INSERT INTO executions VALUES (10, 'ex_QCIXCBL7IS2WSMBVHR7EOWTJEH', 'admin', NULL, NULL, '{"name":"/stored-site/fermata.yaml","sources":{"shop":"http://stored-shop.invalid","trusted":"http://stored-shop.invalid"}}', 1798880061990, 'paused', 'llm', 'llm.call', 0, 1798880062001, 4952480062001, 'YF4K76EKTD42H2XAAYOHIUYDJ7', 0, 20);
INSERT INTO executions VALUES (11, 'ex_WCYGJA5OEFVXLK5NX3TBXAYZYE', 'admin', NULL, NULL, '{"name":"/stored-site/fermata.yaml","sources":{"shop":"http://stored-shop.invalid","trusted":"http://stored-shop.invalid"}}', 1798880062002, 'error', '', 'TypeError: Cannot read property ''length'' of undefined', 0, 1798880062017, NULL, '', 0, 11);
INSERT INTO executions VALUES (12, 'ex_PYRJIK3XSXUWCBPCMKBR2B6P32', 'admin', NULL, 'ex_WCYGJA5OEFVXLK5NX3TBXAYZYE', '{"name":"/stored-site/fermata.yaml","sources":{"shop":"http://stored-shop.invalid","trusted":"http://stored-shop.invalid"}}', 1798880062019, 'paused', 'approval', 'Try again?', 0, 1798880062022, 4952480062022, 'YF4K76EKTD42H2XAAYOHIUYDJ7', 0, 5);
INSERT INTO executions VALUES (13, 'ex_VNZVJP3FX6IA246INHZ5E6JIDO', 'admin', NULL, NULL, '{"name":"/stored-site/fermata.yaml","sources":{"shop":"http://stored-shop.invalid","trusted":"http://stored-shop.invalid"}}', 1798880062028, 'paused', 'tool', 'lookUp', 0, 1798880062048, 4952480062048, 'YF4K76EKTD42H2XAAYOHIUYDJ7', 0, 9);
INSERT INTO executions VALUES (14, 'ex_LDGVDANF3R4F37EO7LFPA7YIZ5', 'admin', NULL, NULL, '{"name":"/stored-site/fermata.yaml","sources":{"shop":"http://stored-shop.invalid","trusted":"http://stored-shop.invalid"}}', 1798880062049, 'running', '', '', 0, 1798880062068, 0, 'YF4K76EKTD42H2XAAYOHIUYDJ7', 0, 8);
INSERT INTO executions VALUES (15, 'ex_GRYNJXFC2XEQOH6PXCOKMZFYMR', 'admin', NULL, NULL, '{"name":"/stored-site/fermata.yaml","sources":{"shop":"http://stored-shop.invalid","trusted":"http://stored-shop.invalid"}}', 1798880062070, 'paused', 'approval', 'Go on?', 0, 1798880062073, 1798880064072, 'YF4K76EKTD42H2XAAYOHIUYDJ7', 0, 9);
INSERT INTO journal VALUES (1, 0, CAST('{"at":1798880061777,"start":{"format":1,"sandbox":1,"program":{"code":"\n\tconst order = await api.shop.getOrder({id: 7})\n\tawait api.trusted.addNote({text: \"refunding\"})\n\tconst refund = await api.shop.refund({amount: order.total})\n\treturn refund.amount","context":{"order":7}},"caller":{"user":"admin","permissions":["admin"]},"seed":"fmSZnZojLHqcJMM8MaSDsWVG0MWp2zmcVGNs0kSvO74=","clock":1798880061777,"timeout":30000,"pausable":true,"services":{"hasLLM":true,"hasEmbedding":true,"hasTools":true},"tools":[{"name":"lookUp","metadata":{"operationType":"read"}}]}}
{"at":1798880061794,"lookup":{"query":{"source":"shop"},"names":{"found":true}}}
{"at":1798880061794,"lookup":{"query":{"source":"shop","name":"getOrder"},"names":{"found":true,"tool":"shop.getOrder"}}}
{"at":1798880061794,"compiled":"eyJmb3JtYXQiOjF9"}
{"at":1798880061794,"call":"1","request":{"op":"tool","tool":"shop.getOrder","args":{"id":7},"line":2}}
{"at":1798880061795,"call":"1","decision":{"action":"allow"}}
{"at":1798880061796,"call":"1","result":{"value":{"path":"/orders/7","total":25},"clock":1798880061796}}
{"at":1798880061796,"lookup":{"query":{"source":"trusted"},"names":{"found":true}}}
{"at":1798880061796,"lookup":{"query":{"source":"trusted","name":"addNote"},"names":{"found":true,"tool":"trusted.addNote"}}}
{"at":1798880061796,"call":"2","request":{"op":"tool","tool":"trusted.addNote","args":{"text":"refunding"},"line":3}}
{"at":1798880061796,"call":"2","decision":{"action":"allow","write":true,"destination":"http://stored-shop.invalid"}}
{"at":1798880061796,"call":"2","sent":true}
{"at":1798880061796,"progress":{"steps":2,"spent":2264,"computed":913}}
' AS BLOB));
INSERT INTO journal VALUES (1, 13, CAST('{"at":1798880061799,"call":"2","result":{"value":{"text":"refunding"},"clock":1798880061799}}
{"at":1798880061799,"lookup":{"query":{"source":"shop","name":"refund"},"names":{"found":true,"tool":"shop.refund"}}}
{"at":1798880061799,"call":"3","request":{"op":"tool","tool":"shop.refund","args":{"amount":25},"line":4}}
{"at":1798880061799,"call":"3","decision":{"action":"ask","reason":"writes to this source need approval","write":true,"destination":"http://stored-shop.invalid"}}
{"at":1798880061802,"call":"3","question":{"id":"cb_QLIPNJVMU4QPUTYUOQP6KECGUT","type":"approval","operation":"request","payload":{"message":"Approve operation: shop.refund","context":{"tool":"refund","group":"shop","params":{"amount":25},"metadata":{"operationType":"write"}},"gate":{"tool":"shop.refund","destination":"http://stored-shop.invalid","reason":"writes to this source need approval","line":4,"grantable":true}},"expiresAt":4952480061802}}
{"at":1798880061802,"progress":{"steps":3,"spent":3383,"computed":1116}}
' AS BLOB));
INSERT INTO journal VALUES (2, 0, CAST('{"at":1798880061804,"start":{"format":1,"sandbox":1,"program":{"code":"return (await atp.approval.request(\"Ship it?\", context)).approved","context":{"order":7}},"caller":{"user":"admin","permissions":["admin"]},"seed":"nRPzcAD/s04qZ8fKOKXxzqjwGDqDl0fZHTYRdOO8/Yw=","clock":1798880061804,"timeout":30000,"pausable":true,"services":{"hasLLM":true,"hasEmbedding":true,"hasTools":true},"tools":[{"name":"lookUp","metadata":{"operationType":"read"}}]}}
{"at":1798880061823,"compiled":"eyJmb3JtYXQiOjF9"}
{"at":1798880061823,"call":"1","request":{"op":"approval.request","args":["Ship it?",{"order":7}],"line":1}}
{"at":1798880061823,"call":"1","question":{"id":"cb_LSBTAA2M2N62D74TOR3U2DCT4Y","type":"approval","operation":"request","payload":{"message":"Ship it?","context":{"order":7}},"expiresAt":4952480061823}}
{"at":1798880061823,"progress":{"steps":1,"spent":288,"computed":288}}
' AS BLOB));
INSERT INTO journal VALUES (3, 0, CAST('{"at":1798880061824,"start":{"format":1,"sandbox":1,"program":{"code":"return String((await api.client.lookUp({id: context.order})).found)","context":{"order":7}},"caller":{"user":"admin","permissions":["admin"]},"seed":"p4ITio358qzMimMI/liDHfqSLgeiIDqom7s5i8RNcvw=","clock":1798880061824,"timeout":30000,"pausable":true,"services":{"hasLLM":true,"hasEmbedding":true,"hasTools":true},"tools":[{"name":"lookUp","metadata":{"operationType":"read"}}]}}
{"at":1798880061866,"lookup":{"query":{"source":"client"},"names":{"found":true}}}
{"at":1798880061866,"lookup":{"query":{"source":"client","name":"lookUp"},"names":{"found":true,"tool":"client.lookUp"}}}
{"at":1798880061866,"compiled":"eyJmb3JtYXQiOjF9"}
{"at":1798880061866,"call":"1","request":{"op":"tool","tool":"client.lookUp","args":{"id":7},"line":1}}
{"at":1798880061866,"call":"1","decision":{"action":"allow"}}
{"at":1798880061866,"call":"1","question":{"id":"cb_MSLMB2W5N6DHVLE6Y5S4P3SXVO","type":"tool","operation":"call","payload":{"toolName":"lookUp","namespace":"client","input":{"id":7}},"expiresAt":4952480061866}}
{"at":1798880061866,"call":"1","sent":true}
{"at":1798880061866,"progress":{"steps":1,"spent":588,"computed":588}}
' AS BLOB));
INSERT INTO journal VALUES (4, 0, CAST('{"at":1798880061868,"start":{"format":1,"sandbox":1,"program":{"code":"return await api.trusted.addNote({text: \"done\"})","context":{"order":7}},"caller":{"user":"admin","permissions":["admin"]},"seed":"Q+MkJlbiV7l8OvcEvFqfENmUdX45W4Wv/Lp0GQ8EnEQ=","clock":1798880061868,"timeout":30000,"pausable":true,"services":{"hasLLM":true,"hasEmbedding":true,"hasTools":true},"tools":[{"name":"lookUp","metadata":{"operationType":"read"}}]}}
{"at":1798880061869,"lookup":{"query":{"source":"trusted"},"names":{"found":true}}}
{"at":1798880061870,"lookup":{"query":{"source":"trusted","name":"addNote"},"names":{"found":true,"tool":"trusted.addNote"}}}
{"at":1798880061870,"compiled":"eyJmb3JtYXQiOjF9"}
{"at":1798880061870,"call":"1","request":{"op":"tool","tool":"trusted.addNote","args":{"text":"done"},"line":1}}
{"at":1798880061870,"call":"1","decision":{"action":"allow","write":true,"destination":"http://stored-shop.invalid"}}
{"at":1798880061870,"call":"1","sent":true}
{"at":1798880061870,"progress":{"steps":1,"spent":1388,"computed":1388}}
' AS BLOB));
INSERT INTO journal VALUES (4, 8, CAST('{"at":1798880061872,"call":"1","result":{"value":{"text":"done"},"clock":1798880061872}}
{"at":1798880061872,"progress":{"steps":2,"spent":3148,"computed":1476}}
{"at":1798880061872,"result":{"value":{"text":"done"},"status":"success"}}
' AS BLOB));
INSERT INTO journal VALUES (5, 0, CAST('{"at":1798880061874,"start":{"format":1,"sandbox":1,"program":{"code":"\n\t\treturn await Promise.all([\n\t\t\tatp.llm.call(\"Keep or refund?\"),\n\t\t\tatp.llm.classify({text: \"It is fine\", categories: [\"refund\", \"keep\"]}),\n\t\t\tatp.llm.extract({prompt: \"The verdict\", schema: {type: \"string\"}}),\n\t\t])","context":{"order":7}},"caller":{"user":"admin","permissions":["admin"]},"seed":"+dQkHQWrUlOAGZdjJMkTXGMp0Tnf9Tlw3cCAjAxSDsM=","clock":1798880061874,"timeout":30000,"pausable":true,"services":{"hasLLM":true,"hasEmbedding":true,"hasTools":true},"tools":[{"name":"lookUp","metadata":{"operationType":"read"}}]}}
{"at":1798880061875,"compiled":"eyJmb3JtYXQiOjF9"}
{"at":1798880061875,"call":"1","request":{"op":"llm.call","args":["Keep or refund?"],"line":3}}
{"at":1798880061875,"call":"2","request":{"op":"llm.classify","args":[{"text":"It is fine","categories":["refund","keep"]}],"line":4}}
{"at":1798880061875,"call":"3","request":{"op":"llm.extract","args":[{"prompt":"The verdict","schema":{"type":"string"}}],"line":5}}
{"at":1798880061875,"call":"1","question":{"id":"cb_YLQEAI24FGB7FDXWU6D7Y6DGJI","type":"llm","operation":"call","payload":{"prompt":"Keep or refund?","options":{"prompt":"Keep or refund?"}},"expiresAt":4952480061875}}
{"at":1798880061875,"call":"2","question":{"id":"cb_OPV623752REEU5MD3W2IAT5TG4","type":"llm","operation":"classify","payload":{"text":"It is fine","categories":["refund","keep"],"options":{"text":"It is fine","categories":["refund","keep"]}},"expiresAt":4952480061875}}
{"at":1798880061875,"call":"3","question":{"id":"cb_PQ3PJDNPFANCC2UBP7YO2MEJWW","type":"llm","operation":"extract","payload":{"prompt":"The verdict","schema":{"type":"string"},"options":{"prompt":"The verdict","schema":{"type":"string"}}},"expiresAt":4952480061875}}
{"at":1798880061875,"progress":{"steps":1,"spent":1384,"computed":1384}}
' AS BLOB));
INSERT INTO journal VALUES (5, 9, CAST('{"at":1798880061877,"call":"1","answer":{"by":"admin"}}
{"at":1798880061877,"call":"1","result":{"value":"keep","clock":1798880061877}}
{"at":1798880061877,"progress":{"steps":2,"spent":1459,"computed":1459}}
' AS BLOB));
INSERT INTO journal VALUES (6, 0, CAST('{"at":1798880061878,"start":{"format":1,"sandbox":1,"program":{"code":"\n\t\tawait atp.embedding.embed(\"The mug arrived broken\")\n\t\tconst [best] = await atp.embedding.search(\"damaged goods\")\n\t\treturn [best.text, best.similarity]","context":{"order":7}},"caller":{"user":"admin","permissions":["admin"]},"seed":"l5/+aufL8WWzEWABuJVOGY92upsMn1JtzsUIKg/Azfk=","clock":1798880061878,"timeout":30000,"pausable":true,"services":{"hasLLM":true,"hasEmbedding":true,"hasTools":true},"tools":[{"name":"lookUp","metadata":{"operationType":"read"}}]}}
{"at":1798880061906,"compiled":"eyJmb3JtYXQiOjF9"}
{"at":1798880061906,"call":"1","request":{"op":"embedding.embed","args":{"text":"The mug arrived broken","input":"The mug arrived broken","ids":["emb_d9b7d33476ec1ad2"]},"line":2}}
{"at":1798880061906,"call":"1","question":{"id":"cb_RO2EE5DTXK7MT4AOFN23YEFF3I","type":"embedding","operation":"embed","payload":{"text":"The mug arrived broken","input":"The mug arrived broken","ids":["emb_d9b7d33476ec1ad2"]},"expiresAt":4952480061906}}
{"at":1798880061906,"progress":{"steps":1,"drawn":1,"spent":505,"computed":505}}
' AS BLOB));
INSERT INTO journal VALUES (6, 5, CAST('{"at":1798880061907,"call":"1","answer":{"by":"admin"}}
{"at":1798880061907,"call":"1","result":{"value":[0,1],"clock":1798880061907}}
{"at":1798880061907,"call":"2","request":{"op":"embedding.search","args":{"text":"damaged goods","query":"damaged goods"},"line":3}}
{"at":1798880061907,"call":"2","question":{"id":"cb_CZG5ZLBLC6HBCJLITYXBWLILF2","type":"embedding","operation":"search","payload":{"text":"damaged goods","query":"damaged goods"},"expiresAt":4952480061907}}
{"at":1798880061907,"progress":{"steps":2,"drawn":1,"spent":652,"computed":652}}
' AS BLOB));
INSERT INTO journal VALUES (7, 0, CAST('{"at":1798880061908,"start":{"format":1,"sandbox":1,"program":{"code":"\n\t\tenum Share { Half = 2 }\n\t\tinterface Order { total: number }\n\t\tconst order: Order = await api.shop.getOrder({id: context.order})\n\t\treturn (await api.shop.refund({amount: order.total / Share.Half}) as {amount: number}).amount","context":{"order":7}},"caller":{"user":"admin","permissions":["admin"]},"seed":"448uPO2Cjb+qQ2FHC08FB7jk4Ag3+SgldNUc+iDq618=","clock":1798880061908,"timeout":30000,"pausable":true,"services":{"hasLLM":true,"hasEmbedding":true,"hasTools":true},"tools":[{"name":"lookUp","metadata":{"operationType":"read"}}]}}
{"at":1798880061933,"lookup":{"query":{"source":"shop"},"names":{"found":true}}}
{"at":1798880061934,"lookup":{"query":{"source":"shop","name":"getOrder"},"names":{"found":true,"tool":"shop.getOrder"}}}
{"at":1798880061934,"compiled":"eyJmb3JtYXQiOjEsImNvZGUiOiIoYXN5bmMgKCkgPT4ge1xuICBsZXQgU2hhcmU7XG4gICgoU2hhcmUyKSA9PiB7XG4gICAgU2hhcmUyW1NoYXJlMltcIkhhbGZcIl0gPSAyXSA9IFwiSGFsZlwiO1xuICB9KShTaGFyZSB8fCAoU2hhcmUgPSB7fSkpO1xuICBjb25zdCBvcmRlciA9IGF3YWl0IGFwaS5zaG9wLmdldE9yZGVyKHsgaWQ6IGNvbnRleHQub3JkZXIgfSk7XG4gIHJldHVybiAoYXdhaXQgYXBpLnNob3AucmVmdW5kKHsgYW1vdW50OiBvcmRlci50b3RhbCAvIDIgLyogSGFsZiAqLyB9KSkuYW1vdW50O1xufSkoKTtcbiIsIm1hcCI6IntcbiAgXCJ2ZXJzaW9uXCI6IDMsXG4gIFwic291cmNlc1wiOiBbXCI8c3RkaW4+XCJdLFxuICBcIm1hcHBpbmdzXCI6IFwiQ0FBQyxZQUFTO0FBQ1IsTUFBSztBQUFMLElBQUtBLFdBQUw7QUFBYSxJQUFBQSxjQUFBLFVBQU8sS0FBUDtBQUFBLEtBQVI7QUFFTCxRQUFNLFFBQWUsTUFBTSxJQUFJLEtBQUssU0FBUyxFQUFDLElBQUksUUFBUSxNQUFLLENBQUM7QUFDaEUsVUFBUSxNQUFNLElBQUksS0FBSyxPQUFPLEVBQUMsUUFBUSxNQUFNLFFBQVEsYUFBVSxDQUFDLEdBQXVCO0FBQ3pGLEdBQUc7XCIsXG4gIFwibmFtZXNcIjogW1wiU2hhcmVcIl1cbn1cbiJ9"}
{"at":1798880061934,"call":"1","request":{"op":"tool","tool":"shop.getOrder","args":{"id":7},"line":4}}
{"at":1798880061934,"call":"1","decision":{"action":"allow"}}
{"at":1798880061935,"call":"1","result":{"value":{"path":"/orders/7","total":25},"clock":1798880061935}}
{"at":1798880061935,"lookup":{"query":{"source":"shop","name":"refund"},"names":{"found":true,"tool":"shop.refund"}}}
{"at":1798880061935,"call":"2","request":{"op":"tool","tool":"shop.refund","args":{"amount":12.5},"line":5}}
{"at":1798880061935,"call":"2","decision":{"action":"ask","reason":"writes to this source need approval","write":true,"destination":"http://stored-shop.invalid"}}
{"at":1798880061935,"call":"2","question":{"id":"cb_4FDTZJGXZEMM4SB55VZWU2MSKL","type":"approval","operation":"request","payload":{"message":"Approve operation: shop.refund","context":{"tool":"refund","group":"shop","params":{"amount":12.5},"metadata":{"operationType":"write"}},"gate":{"tool":"shop.refund","destination":"http://stored-shop.invalid","reason":"writes to this source need approval","line":5,"grantable":true}},"expiresAt":4952480061935}}
{"at":1798880061935,"progress":{"steps":2,"spent":4507,"computed":4190}}
' AS BLOB));
INSERT INTO journal VALUES (8, 0, CAST('{"at":1798880061937,"start":{"format":1,"sandbox":1,"program":{"code":"\n\t\tconst text = [Math.random(), crypto.randomUUID(), Date.now()].join()\n\t\tconst echo = await api.trusted.addNote({text})\n\t\tawait atp.approval.request(\"Go on?\")\n\t\treturn echo.text === text","context":{"order":7}},"caller":{"user":"admin","permissions":["admin"]},"seed":"R5BjWgaEajMtslUZ9G095mvoQwuQiyEa7WiCHKAMw/8=","clock":1798880061937,"timeout":30000,"pausable":true,"services":{"hasLLM":true,"hasEmbedding":true,"hasTools":true},"tools":[{"name":"lookUp","metadata":{"operationType":"read"}}]}}
{"at":1798880061940,"lookup":{"query":{"source":"trusted"},"names":{"found":true}}}
{"at":1798880061940,"lookup":{"query":{"source":"trusted","name":"addNote"},"names":{"found":true,"tool":"trusted.addNote"}}}
{"at":1798880061941,"compiled":"eyJmb3JtYXQiOjF9"}
{"at":1798880061941,"call":"1","request":{"op":"tool","tool":"trusted.addNote","args":{"text":"0.15401776271249146,c6498f0f-bf0d-4115-a99c-292b9052fa5d,1798880061937"},"line":3}}
{"at":1798880061941,"call":"1","decision":{"action":"allow","write":true,"destination":"http://stored-shop.invalid"}}
{"at":1798880061941,"call":"1","sent":true}
{"at":1798880061941,"progress":{"steps":1,"drawn":3,"spent":2528,"computed":2528}}
' AS BLOB));
INSERT INTO journal VALUES (8, 8, CAST('{"at":1798880061942,"call":"1","result":{"value":{"text":"0.15401776271249146,c6498f0f-bf0d-4115-a99c-292b9052fa5d,1798880061937"},"clock":1798880061942}}
{"at":1798880061942,"call":"2","request":{"op":"approval.request","args":["Go on?"],"line":4}}
{"at":1798880061942,"call":"2","question":{"id":"cb_3KNMGPPOJL5POJUQQ54LZKQRSB","type":"approval","operation":"request","payload":{"message":"Go on?"},"expiresAt":4952480061942}}
{"at":1798880061942,"progress":{"steps":2,"drawn":3,"spent":3050,"computed":2714}}
' AS BLOB));
INSERT INTO journal VALUES (9, 0, CAST('{"at":1798880061944,"start":{"format":1,"sandbox":1,"program":{"code":"\n\t\tconst first = await api.shop.refund({amount: 1}).catch(error => error.code)\n\t\treturn [first, (await api.shop.refund({amount: 2})).amount]","context":{"order":7}},"caller":{"user":"admin","permissions":["admin"]},"seed":"F4a2CamzzOyaeeoqqoyVcUu58YZMSRGiyK8Pqa8edKQ=","clock":1798880061943,"timeout":30000,"pausable":true,"services":{"hasLLM":true,"hasEmbedding":true,"hasTools":true},"tools":[{"name":"lookUp","metadata":{"operationType":"read"}}]}}
{"at":1798880061984,"lookup":{"query":{"source":"shop"},"names":{"found":true}}}
{"at":1798880061985,"lookup":{"query":{"source":"shop","name":"refund"},"names":{"found":true,"tool":"shop.refund"}}}
{"at":1798880061985,"compiled":"eyJmb3JtYXQiOjF9"}
{"at":1798880061985,"call":"1","request":{"op":"tool","tool":"shop.refund","args":{"amount":1},"line":2}}
{"at":1798880061985,"call":"1","decision":{"action":"ask","reason":"writes to this source need approval","write":true,"destination":"http://stored-shop.invalid"}}
{"at":1798880061985,"call":"1","question":{"id":"cb_MJFQCRJIV4CIZSPL26ZEJJKLTF","type":"approval","operation":"request","payload":{"message":"Approve operation: shop.refund","context":{"tool":"refund","group":"shop","params":{"amount":1},"metadata":{"operationType":"write"}},"gate":{"tool":"shop.refund","destination":"http://stored-shop.invalid","reason":"writes to this source need approval","line":2,"grantable":true}},"expiresAt":4952480061985}}
{"at":1798880061985,"progress":{"steps":1,"spent":1407,"computed":1407}}
' AS BLOB));
INSERT INTO journal VALUES (9, 8, CAST('{"at":1798880061987,"call":"1","answer":{"by":"admin","approved":false}}
{"at":1798880061987,"call":"1","result":{"error":{"code":"APPROVAL_DENIED","message":"shop.refund was denied","hint":"It was not run. Do not try again unless the person asks for it."},"clock":1798880061987}}
{"at":1798880061988,"call":"2","request":{"op":"tool","tool":"shop.refund","args":{"amount":2},"line":3}}
{"at":1798880061988,"call":"2","decision":{"action":"ask","reason":"writes to this source need approval","write":true,"destination":"http://stored-shop.invalid"}}
{"at":1798880061988,"call":"2","question":{"id":"cb_HPDAWZAL5PMBKJI72ROCRJ4PJJ","type":"approval","operation":"request","payload":{"message":"Approve operation: shop.refund","context":{"tool":"refund","group":"shop","params":{"amount":2},"metadata":{"operationType":"write"}},"gate":{"tool":"shop.refund","destination":"http://stored-shop.invalid","reason":"writes to this source need approval","line":3,"grantable":true}},"expiresAt":4952480061988}}
{"at":1798880061988,"progress":{"steps":2,"spent":1794,"computed":1794}}
' AS BLOB));
INSERT INTO journal VALUES (10, 0, CAST('{"at":1798880061990,"start":{"format":1,"sandbox":1,"program":{"code":"\n\t\tfor (const amount of [1, 2]) await api.shop.refund({id: 7, amount})\n\t\tawait atp.llm.call(\"Halfway\")\n\t\tfor (const amount of [3, 4]) await api.shop.refund({id: 7, amount})\n\t\treturn \"refunded\"","context":{"order":7}},"caller":{"user":"admin","permissions":["admin"]},"seed":"J8yUfJRjxed+nmwq+0St+pxAJ7WapOt97qoKDpcbkdc=","clock":1798880061990,"timeout":30000,"pausable":true,"services":{"hasLLM":true,"hasEmbedding":true,"hasTools":true},"tools":[{"name":"lookUp","metadata":{"operationType":"read"}}]}}
{"at":1798880061994,"lookup":{"query":{"source":"shop"},"names":{"found":true}}}
{"at":1798880061995,"lookup":{"query":{"source":"shop","name":"refund"},"names":{"found":true,"tool":"shop.refund"}}}
{"at":1798880061996,"compiled":"eyJmb3JtYXQiOjF9"}
{"at":1798880061996,"call":"1","request":{"op":"tool","tool":"shop.refund","args":{"id":7,"amount":1},"line":2}}
{"at":1798880061996,"call":"1","decision":{"action":"ask","reason":"writes to this source need approval","write":true,"destination":"http://stored-shop.invalid"}}
{"at":1798880061996,"call":"1","question":{"id":"cb_WEUJJWSQUH5SVSIST2L4KTP4HR","type":"approval","operation":"request","payload":{"message":"Approve operation: shop.refund","context":{"tool":"refund","group":"shop","params":{"id":7,"amount":1},"metadata":{"operationType":"write"}},"gate":{"tool":"shop.refund","destination":"http://stored-shop.invalid","reason":"writes to this source need approval","line":2,"grantable":true}},"expiresAt":4952480061996}}
{"at":1798880061996,"progress":{"steps":1,"spent":5108,"computed":5108}}
' AS BLOB));
INSERT INTO journal VALUES (10, 8, CAST('{"at":1798880061997,"call":"1","answer":{"by":"admin","approved":true,"grant":{"calls":2,"arguments":{"id":7}}}}
{"at":1798880061998,"call":"1","decision":{"action":"allow","reason":"approved","write":true,"destination":"http://stored-shop.invalid"}}
{"at":1798880061998,"call":"1","sent":true}
' AS BLOB));
INSERT INTO journal VALUES (10, 11, CAST('{"at":1798880061998,"call":"1","result":{"value":{"id":7,"amount":1},"clock":1798880061998}}
{"at":1798880061998,"call":"2","request":{"op":"tool","tool":"shop.refund","args":{"id":7,"amount":2},"line":2}}
{"at":1798880061998,"call":"2","decision":{"action":"allow","reason":"granted","write":true,"grant":"cb_WEUJJWSQUH5SVSIST2L4KTP4HR","destination":"http://stored-shop.invalid"}}
{"at":1798880061998,"call":"2","sent":true}
{"at":1798880061998,"progress":{"steps":2,"spent":5480,"computed":5193}}
' AS BLOB));
INSERT INTO journal VALUES (10, 16, CAST('{"at":1798880062000,"call":"2","result":{"value":{"id":7,"amount":2},"clock":1798880062000}}
{"at":1798880062001,"call":"3","request":{"op":"llm.call","args":["Halfway"],"line":3}}
{"at":1798880062001,"call":"3","question":{"id":"cb_45H46LGRQRRVH54LDRFMM5TV3M","type":"llm","operation":"call","payload":{"prompt":"Halfway","options":{"prompt":"Halfway"}},"expiresAt":4952480062001}}
{"at":1798880062001,"progress":{"steps":3,"spent":7612,"computed":6969}}
' AS BLOB));
INSERT INTO journal VALUES (11, 0, CAST('{"at":1798880062002,"start":{"format":1,"sandbox":1,"program":{"code":"const note = await api.trusted.addNote({text: String(Math.random())});return note.txet.length","context":{"order":7}},"caller":{"user":"admin","permissions":["admin"]},"seed":"jK4lKqzIRh26/zNv7tGeMs3GN53D8rKSVBxcV0F7ZWc=","clock":1798880062002,"timeout":30000,"pausable":true,"services":{"hasLLM":true,"hasEmbedding":true,"hasTools":true},"tools":[{"name":"lookUp","metadata":{"operationType":"read"}}]}}
{"at":1798880062015,"lookup":{"query":{"source":"trusted"},"names":{"found":true}}}
{"at":1798880062015,"lookup":{"query":{"source":"trusted","name":"addNote"},"names":{"found":true,"tool":"trusted.addNote"}}}
{"at":1798880062016,"compiled":"eyJmb3JtYXQiOjF9"}
{"at":1798880062016,"call":"1","request":{"op":"tool","tool":"trusted.addNote","args":{"text":"0.5372511643906863"},"line":1}}
{"at":1798880062016,"call":"1","decision":{"action":"allow","write":true,"destination":"http://stored-shop.invalid"}}
{"at":1798880062016,"call":"1","sent":true}
{"at":1798880062016,"progress":{"steps":1,"drawn":1,"spent":357,"computed":357}}
' AS BLOB));
INSERT INTO journal VALUES (11, 8, CAST('{"at":1798880062016,"call":"1","result":{"value":{"text":"0.5372511643906863"},"clock":1798880062016}}
{"at":1798880062017,"progress":{"steps":2,"drawn":1,"spent":738,"computed":457}}
{"at":1798880062017,"result":{"error":{"code":"SCRIPT_ERROR","name":"TypeError","message":"Cannot read property ''length'' of undefined","line":1,"column":88,"excerpt":"const note = await api.trusted.addNote({text: String(Math.random())});return note.txet.length"},"status":"error"}}
' AS BLOB));
INSERT INTO journal VALUES (12, 0, CAST('{"at":1798880062019,"start":{"format":1,"sandbox":1,"program":{"code":"await atp.approval.request(\"Try again?\");const note = await api.trusted.addNote({text: String(Math.random())});return typeof note.text","context":{"order":7}},"caller":{"user":"admin","permissions":["admin"]},"seed":"0o2Zk5SUh87r8Muq+irt0Mzt0w5Z/OvcqhTi1srpRkU=","clock":1798880062002,"timeout":30000,"pausable":true,"inheritance":{"from":"ex_WCYGJA5OEFVXLK5NX3TBXAYZYE","draws":[{"seed":"jK4lKqzIRh26/zNv7tGeMs3GN53D8rKSVBxcV0F7ZWc=","count":1}],"calls":[{"op":"tool","tool":"trusted.addNote","args":{"text":"0.5372511643906863"},"write":true,"completed":true,"result":{"value":{"text":"0.5372511643906863"},"clock":1798880062016}}]}}}
' AS BLOB));
INSERT INTO journal VALUES (12, 1, CAST('{"at":1798880062022,"compiled":"eyJmb3JtYXQiOjF9"}
{"at":1798880062022,"call":"1","request":{"op":"approval.request","args":["Try again?"],"line":1}}
{"at":1798880062022,"call":"1","question":{"id":"cb_MREU3DZAQECJHP35SVQJQN6ZW3","type":"approval","operation":"request","payload":{"message":"Try again?"},"expiresAt":4952480062022}}
{"at":1798880062022,"progress":{"steps":1,"spent":1318,"computed":1318}}
' AS BLOB));
INSERT INTO journal VALUES (13, 0, CAST('{"at":1798880062028,"start":{"format":1,"sandbox":1,"program":{"code":"return Object.keys(await api.client.lookUp({}))"},"caller":{"user":"admin","permissions":["admin"],"session":"ses_JKFMV2LC2FPBB7P6TYKR5OG675"},"seed":"QBcYGexmnruyYowhId4A69fkjq5oWYznVFXlbB65uCs=","clock":1798880062028,"timeout":30000,"pausable":true,"services":{"hasTools":true},"tools":[{"name":"lookUp","metadata":{"operationType":"read"}}]}}
{"at":1798880062048,"lookup":{"query":{"source":"client"},"names":{"found":true}}}
{"at":1798880062048,"lookup":{"query":{"source":"client","name":"lookUp"},"names":{"found":true,"tool":"client.lookUp"}}}
{"at":1798880062048,"compiled":"eyJmb3JtYXQiOjF9"}
{"at":1798880062048,"call":"1","request":{"op":"tool","tool":"client.lookUp","args":{},"line":1}}
{"at":1798880062048,"call":"1","decision":{"action":"allow"}}
{"at":1798880062048,"call":"1","question":{"id":"cb_D5GCFFQXGZWNRAL7VWSZONI273","type":"tool","operation":"call","payload":{"toolName":"lookUp","namespace":"client","input":{}},"expiresAt":4952480062048}}
{"at":1798880062048,"call":"1","sent":true}
{"at":1798880062048,"progress":{"steps":1,"spent":418,"computed":418}}
' AS BLOB));
INSERT INTO journal VALUES (14, 0, CAST('{"at":1798880062049,"start":{"format":1,"sandbox":1,"program":{"code":"return await api.trusted.addNote({text: \"cut off\"}).catch(error => error.code)"},"caller":{"user":"admin","permissions":["admin"]},"seed":"rdeJvpeqyIFX5+7gxrD4bJ9jo59AcqKRTVg2Wmr1uN4=","clock":1798880062049,"timeout":30000,"pausable":true}}
' AS BLOB));
INSERT INTO journal VALUES (14, 1, CAST('{"at":1798880062068,"lookup":{"query":{"source":"trusted"},"names":{"found":true}}}
{"at":1798880062068,"lookup":{"query":{"source":"trusted","name":"addNote"},"names":{"found":true,"tool":"trusted.addNote"}}}
{"at":1798880062068,"compiled":"eyJmb3JtYXQiOjF9"}
{"at":1798880062068,"call":"1","request":{"op":"tool","tool":"trusted.addNote","args":{"text":"cut off"},"line":1}}
{"at":1798880062068,"call":"1","decision":{"action":"allow","write":true,"destination":"http://stored-shop.invalid"}}
{"at":1798880062068,"call":"1","sent":true}
{"at":1798880062068,"progress":{"steps":1,"spent":472,"computed":472}}
' AS BLOB));
INSERT INTO journal VALUES (15, 0, CAST('{"at":1798880062070,"start":{"format":1,"sandbox":1,"program":{"code":"\n\t\tconst after = (ms, value) => new Promise(resolve => setTimeout(resolve, ms, value))\n\t\tconst fired = await after(1, \"fired\")\n\t\tconst [first] = await Promise.all([Promise.race([after(2e9, \"far off\"), after(2000, \"overdue\")]), atp.approval.request(\"Go on?\")])\n\t\treturn [fired, first]","context":{"order":7}},"caller":{"user":"admin","permissions":["admin"]},"seed":"7vp/pIJCEKSJTK1/Jl8S/RxdsxrhMlLYar9EpTFinZw=","clock":1798880062070,"timeout":30000,"pausable":true,"services":{"hasLLM":true,"hasEmbedding":true,"hasTools":true},"tools":[{"name":"lookUp","metadata":{"operationType":"read"}}]}}
{"at":1798880062072,"compiled":"eyJmb3JtYXQiOjF9"}
{"at":1798880062072,"call":"1","request":{"op":"timer","args":1798880062071,"line":2,"due":1798880062071}}
{"at":1798880062072,"call":"1","result":{"clock":1798880062072}}
{"at":1798880062073,"call":"2","request":{"op":"timer","args":1800880062072,"line":2,"due":1800880062072}}
{"at":1798880062073,"call":"3","request":{"op":"timer","args":1798880064072,"line":2,"due":1798880064072}}
{"at":1798880062073,"call":"4","request":{"op":"approval.request","args":["Go on?"],"line":4}}
{"at":1798880062073,"call":"4","question":{"id":"cb_JL3EVUVWNKAHTKKTFQXAA5C25K","type":"approval","operation":"request","payload":{"message":"Go on?"},"expiresAt":4952480062073}}
{"at":1798880062073,"progress":{"steps":2,"spent":2836,"computed":2836}}
' AS BLOB));
INSERT INTO expiring VALUES ('session/ses_XWDQPC4NCRN4U27DGMXHKIULF5', 4954553652944, CAST('{"principal":{"caller":{"user":"admin","permissions":["admin"],"session":"ses_XWDQPC4NCRN4U27DGMXHKIULF5"}},"keyId":"796d1b165daad19775abd3baa51dd26861bff4d585c8aceaf702c9933d300227"}' AS BLOB));
INSERT INTO expiring VALUES ('session/ses_JKFMV2LC2FPBB7P6TYKR5OG675', 4954553652000, CAST('{"principal":{"caller":{"user":"admin","permissions":["admin"],"session":"ses_JKFMV2LC2FPBB7P6TYKR5OG675"},"services":{"hasTools":true},"tools":[{"name":"lookUp","metadata":{"operationType":"read"}}]},"keyId":"796d1b165daad19775abd3baa51dd26861bff4d585c8aceaf702c9933d300227"}' AS BLOB));
COMMIT;
