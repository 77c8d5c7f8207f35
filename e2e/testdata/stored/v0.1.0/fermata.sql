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
INSERT INTO goose_db_version VALUES (1, 0, 1, '2027-01-02 10:10:45');
INSERT INTO goose_db_version VALUES (2, 1, 1, '2027-01-02 10:10:45');
INSERT INTO executions VALUES (1, 'ex_POSRGB7KNU7425JHT3JYRMPQJY', 'admin', NULL, NULL, '{"name":"/stored-site/fermata.yaml","sources":{"shop":"http://stored-shop.invalid","trusted":"http://stored-shop.invalid"},"policy":"5ae1625b488b3935122d8dd627fe575b","modes":{"shop":"writes","trusted":"never"}}', 1798884647143, 'paused', 'approval', 'Approve operation: shop.refund', 0, 1798884647156, 4952484647156, 'NOHDHNU4B3NINJCG7TGZCYIYPM', 0, 19);
INSERT INTO executions VALUES (2, 'ex_V6B3YBBJ3RMR2FKWOIUSCCTDHN', 'admin', NULL, NULL, '{"name":"/stored-site/fermata.yaml","sources":{"shop":"http://stored-shop.invalid","trusted":"http://stored-shop.invalid"},"policy":"5ae1625b488b3935122d8dd627fe575b","modes":{"shop":"writes","trusted":"never"}}', 1798884647158, 'paused', 'approval', 'Ship it?', 0, 1798884647162, 4952484647162, 'NOHDHNU4B3NINJCG7TGZCYIYPM', 0, 5);
INSERT INTO executions VALUES (3, 'ex_KN62R556DJ6FYU7RKESM5CRZPQ', 'admin', NULL, NULL, '{"name":"/stored-site/fermata.yaml","sources":{"shop":"http://stored-shop.invalid","trusted":"http://stored-shop.invalid"},"policy":"5ae1625b488b3935122d8dd627fe575b","modes":{"shop":"writes","trusted":"never"}}', 1798884647163, 'paused', 'tool', 'lookUp', 0, 1798884647181, 4952484647181, 'NOHDHNU4B3NINJCG7TGZCYIYPM', 0, 9);
INSERT INTO executions VALUES (4, 'ex_RJCBJ32T5XYAT6KMYGR6YNIYUS', 'admin', NULL, NULL, '{"name":"/stored-site/fermata.yaml","sources":{"shop":"http://stored-shop.invalid","trusted":"http://stored-shop.invalid"},"policy":"5ae1625b488b3935122d8dd627fe575b","modes":{"shop":"writes","trusted":"never"}}', 1798884647183, 'success', '', '', 0, 1798884647185, NULL, '', 0, 11);
INSERT INTO executions VALUES (5, 'ex_MOYUJUTEROB5W6CNJ7WB4IQ543', 'admin', NULL, NULL, '{"name":"/stored-site/fermata.yaml","sources":{"shop":"http://stored-shop.invalid","trusted":"http://stored-shop.invalid"},"policy":"5ae1625b488b3935122d8dd627fe575b","modes":{"shop":"writes","trusted":"never"}}', 1798884647186, 'paused', 'llm', 'llm.classify', 0, 1798884647188, 4952484647187, 'NOHDHNU4B3NINJCG7TGZCYIYPM', 0, 12);
INSERT INTO executions VALUES (6, 'ex_G5SMKWSC5DX2SHZT747GZ4CFLS', 'admin', NULL, NULL, '{"name":"/stored-site/fermata.yaml","sources":{"shop":"http://stored-shop.invalid","trusted":"http://stored-shop.invalid"},"policy":"5ae1625b488b3935122d8dd627fe575b","modes":{"shop":"writes","trusted":"never"}}', 1798884647189, 'paused', 'embedding', 'embedding.search', 0, 1798884647204, 4952484647204, 'NOHDHNU4B3NINJCG7TGZCYIYPM', 0, 10);
INSERT INTO executions VALUES (7, 'ex_LYXSTPWS4TPJ3N2OV5HWAIIWPV', 'admin', NULL, NULL, '{"name":"/stored-site/fermata.yaml","sources":{"shop":"http://stored-shop.invalid","trusted":"http://stored-shop.invalid"},"policy":"5ae1625b488b3935122d8dd627fe575b","modes":{"shop":"writes","trusted":"never"}}', 1798884647205, 'paused', 'approval', 'Approve operation: shop.refund', 0, 1798884647211, 4952484647211, 'NOHDHNU4B3NINJCG7TGZCYIYPM', 0, 12);
INSERT INTO executions VALUES (8, 'ex_6KWB5RJ6YEZA756BSS2VSX7LM4', 'admin', NULL, NULL, '{"name":"/stored-site/fermata.yaml","sources":{"shop":"http://stored-shop.invalid","trusted":"http://stored-shop.invalid"},"policy":"5ae1625b488b3935122d8dd627fe575b","modes":{"shop":"writes","trusted":"never"}}', 1798884647213, 'paused', 'approval', 'Go on?', 0, 1798884647215, 4952484647215, 'NOHDHNU4B3NINJCG7TGZCYIYPM', 0, 12);
INSERT INTO executions VALUES (9, 'ex_IWC5YBUZYWA5ETL7OH36RXBEM6', 'admin', NULL, NULL, '{"name":"/stored-site/fermata.yaml","sources":{"shop":"http://stored-shop.invalid","trusted":"http://stored-shop.invalid"},"policy":"5ae1625b488b3935122d8dd627fe575b","modes":{"shop":"writes","trusted":"never"}}', 1798884647216, 'paused', 'approval', 'Approve operation: shop.refund', 0, 1798884647218, 4952484647218, 'NOHDHNU4B3NINJCG7TGZCYIYPM', 0, 14);
INSERT INTO executions VALUES (10, 'ex_5GAWKYJFYEZBXDS6EUM65MTXY3', 'admin', NULL, NULL, '{"name":"/stored-site/fermata.yaml","sources":{"shop":"http://stored-shop.invalid","trusted":"http://stored-shop.invalid"},"policy":"5ae1625b488b3935122d8dd627fe575b","modes":{"shop":"writes","trusted":"never"}}', 1798884647220, 'paused', 'llm', 'llm.call', 0, 1798884647223, 4952484647223, 'NOHDHNU4B3NINJCG7TGZCYIYPM', 0, 20);
INSERT INTO executions VALUES (11, 'ex_TQBLK4JMAI74K5M5GOJEXJXFRG', 'admin', NULL, NULL, '{"name":"/stored-site/fermata.yaml","sources":{"shop":"http://stored-shop.invalid","trusted":"http://stored-shop.invalid"},"policy":"5ae1625b488b3935122d8dd627fe575b","modes":{"shop":"writes","trusted":"never"}}', 1798884647224, 'error', '', 'TypeError: Cannot read property ''length'' of undefined or null', 0, 1798884647226, NULL, '', 0, 11);
INSERT INTO executions VALUES (12, 'ex_UROBXZTMODHYCPBN7FYN3ZDYN4', 'admin', NULL, 'ex_TQBLK4JMAI74K5M5GOJEXJXFRG', '{"name":"/stored-site/fermata.yaml","sources":{"shop":"http://stored-shop.invalid","trusted":"http://stored-shop.invalid"},"policy":"5ae1625b488b3935122d8dd627fe575b","modes":{"shop":"writes","trusted":"never"}}', 1798884647227, 'paused', 'approval', 'Try again?', 0, 1798884647229, 4952484647229, 'NOHDHNU4B3NINJCG7TGZCYIYPM', 0, 5);
INSERT INTO executions VALUES (13, 'ex_SDEKWZNZJUSPPRMWOCDM36SFUZ', 'admin', NULL, NULL, '{"name":"/stored-site/fermata.yaml","sources":{"shop":"http://stored-shop.invalid","trusted":"http://stored-shop.invalid"},"policy":"5ae1625b488b3935122d8dd627fe575b","modes":{"shop":"writes","trusted":"never"}}', 1798884647231, 'paused', 'tool', 'lookUp', 0, 1798884647231, 4952484647231, 'NOHDHNU4B3NINJCG7TGZCYIYPM', 0, 9);
INSERT INTO executions VALUES (14, 'ex_YHKEXQ4NI5PBTDEEBRCL3CLNW3', 'admin', NULL, NULL, '{"name":"/stored-site/fermata.yaml","sources":{"shop":"http://stored-shop.invalid","trusted":"http://stored-shop.invalid"},"policy":"5ae1625b488b3935122d8dd627fe575b","modes":{"shop":"writes","trusted":"never"}}', 1798884647232, 'running', '', '', 0, 1798884647232, 0, 'NOHDHNU4B3NINJCG7TGZCYIYPM', 0, 8);
INSERT INTO executions VALUES (15, 'ex_JHZGSYBGGKLOYWAS3GW2YQ32CU', 'admin', NULL, NULL, '{"name":"/stored-site/fermata.yaml","sources":{"shop":"http://stored-shop.invalid","trusted":"http://stored-shop.invalid"},"policy":"5ae1625b488b3935122d8dd627fe575b","modes":{"shop":"writes","trusted":"never"}}', 1798884647233, 'paused', 'approval', 'Go on?', 0, 1798884647234, 1798884649234, 'NOHDHNU4B3NINJCG7TGZCYIYPM', 0, 9);
INSERT INTO journal VALUES (1, 0, CAST('{"at":1798884647143,"start":{"format":1,"sandbox":1,"program":{"code":"\n\tconst order = await api.shop.getOrder({id: 7})\n\tawait api.trusted.addNote({text: \"refunding\"})\n\tconst refund = await api.shop.refund({amount: order.total})\n\treturn refund.amount","context":{"order":7}},"caller":{"user":"admin","permissions":["admin"]},"seed":"eZDCXSiVdH1IyOSRtmlOOhzeBSFOOGZ8iC6RXnpuABs=","clock":1798884647143,"timeout":30000,"pausable":true,"services":{"hasLLM":true,"hasEmbedding":true,"hasTools":true},"tools":[{"name":"lookUp","metadata":{"operationType":"read"}}]}}
{"at":1798884647152,"lookup":{"query":{"source":"shop"},"names":{"found":true}}}
{"at":1798884647152,"lookup":{"query":{"source":"shop","name":"getOrder"},"names":{"found":true,"tool":"shop.getOrder"}}}
{"at":1798884647152,"compiled":"eyJmb3JtYXQiOjF9"}
{"at":1798884647152,"call":"1","request":{"op":"tool","tool":"shop.getOrder","args":{"id":7},"line":2}}
{"at":1798884647152,"call":"1","decision":{"action":"allow"}}
{"at":1798884647153,"call":"1","result":{"value":{"path":"/orders/7","total":25},"clock":1798884647153}}
{"at":1798884647153,"lookup":{"query":{"source":"trusted"},"names":{"found":true}}}
{"at":1798884647153,"lookup":{"query":{"source":"trusted","name":"addNote"},"names":{"found":true,"tool":"trusted.addNote"}}}
{"at":1798884647154,"call":"2","request":{"op":"tool","tool":"trusted.addNote","args":{"text":"refunding"},"line":3}}
{"at":1798884647154,"call":"2","decision":{"action":"allow","write":true,"destination":"http://stored-shop.invalid"}}
{"at":1798884647154,"call":"2","sent":true}
{"at":1798884647154,"progress":{"steps":2,"spent":1691,"computed":1302}}
' AS BLOB));
INSERT INTO journal VALUES (1, 13, CAST('{"at":1798884647156,"call":"2","result":{"value":{"text":"refunding"},"clock":1798884647156}}
{"at":1798884647156,"lookup":{"query":{"source":"shop","name":"refund"},"names":{"found":true,"tool":"shop.refund"}}}
{"at":1798884647156,"call":"3","request":{"op":"tool","tool":"shop.refund","args":{"amount":25},"line":4}}
{"at":1798884647156,"call":"3","decision":{"action":"ask","reason":"writes to this source need approval","write":true,"destination":"http://stored-shop.invalid"}}
{"at":1798884647156,"call":"3","question":{"id":"cb_63Z23IASILR65IBPINC5POLEUB","type":"approval","operation":"request","payload":{"message":"Approve operation: shop.refund","context":{"tool":"refund","group":"shop","params":{"amount":25},"metadata":{"operationType":"write"}},"gate":{"tool":"shop.refund","destination":"http://stored-shop.invalid","reason":"writes to this source need approval","line":4,"grantable":true}},"expiresAt":4952484647156}}
{"at":1798884647156,"progress":{"steps":3,"spent":2511,"computed":1649}}
' AS BLOB));
INSERT INTO journal VALUES (2, 0, CAST('{"at":1798884647158,"start":{"format":1,"sandbox":1,"program":{"code":"return (await atp.approval.request(\"Ship it?\", context)).approved","context":{"order":7}},"caller":{"user":"admin","permissions":["admin"]},"seed":"eZ0XdvTZ4BfwDu1znmt8VsZByvTN+xBWY4sShBGwd2k=","clock":1798884647158,"timeout":30000,"pausable":true,"services":{"hasLLM":true,"hasEmbedding":true,"hasTools":true},"tools":[{"name":"lookUp","metadata":{"operationType":"read"}}]}}
{"at":1798884647162,"compiled":"eyJmb3JtYXQiOjF9"}
{"at":1798884647162,"call":"1","request":{"op":"approval.request","args":["Ship it?",{"order":7}],"line":1}}
{"at":1798884647162,"call":"1","question":{"id":"cb_N264LSN67ME7XYFVKS63G2E3NV","type":"approval","operation":"request","payload":{"message":"Ship it?","context":{"order":7}},"expiresAt":4952484647162}}
{"at":1798884647162,"progress":{"steps":1,"spent":444,"computed":444}}
' AS BLOB));
INSERT INTO journal VALUES (3, 0, CAST('{"at":1798884647163,"start":{"format":1,"sandbox":1,"program":{"code":"return String((await api.client.lookUp({id: context.order})).found)","context":{"order":7}},"caller":{"user":"admin","permissions":["admin"]},"seed":"Pt9MtMP+/SHDAB841CurcK9PcWFEeYZ5cO1Lsev391s=","clock":1798884647163,"timeout":30000,"pausable":true,"services":{"hasLLM":true,"hasEmbedding":true,"hasTools":true},"tools":[{"name":"lookUp","metadata":{"operationType":"read"}}]}}
{"at":1798884647181,"lookup":{"query":{"source":"client"},"names":{"found":true}}}
{"at":1798884647181,"lookup":{"query":{"source":"client","name":"lookUp"},"names":{"found":true,"tool":"client.lookUp"}}}
{"at":1798884647181,"compiled":"eyJmb3JtYXQiOjF9"}
{"at":1798884647181,"call":"1","request":{"op":"tool","tool":"client.lookUp","args":{"id":7},"line":1}}
{"at":1798884647181,"call":"1","decision":{"action":"allow"}}
{"at":1798884647181,"call":"1","question":{"id":"cb_2UQUYSLQZUY4MEPTMYPWVL2Q7J","type":"tool","operation":"call","payload":{"toolName":"lookUp","namespace":"client","input":{"id":7}},"expiresAt":4952484647181}}
{"at":1798884647181,"call":"1","sent":true}
{"at":1798884647181,"progress":{"steps":1,"spent":621,"computed":621}}
' AS BLOB));
INSERT INTO journal VALUES (4, 0, CAST('{"at":1798884647183,"start":{"format":1,"sandbox":1,"program":{"code":"return await api.trusted.addNote({text: \"done\"})","context":{"order":7}},"caller":{"user":"admin","permissions":["admin"]},"seed":"SMTRqJzxOQ+IjNKbYwEjXydTA3yWdWMK7mX/ZFNUGas=","clock":1798884647183,"timeout":30000,"pausable":true,"services":{"hasLLM":true,"hasEmbedding":true,"hasTools":true},"tools":[{"name":"lookUp","metadata":{"operationType":"read"}}]}}
{"at":1798884647183,"lookup":{"query":{"source":"trusted"},"names":{"found":true}}}
{"at":1798884647183,"lookup":{"query":{"source":"trusted","name":"addNote"},"names":{"found":true,"tool":"trusted.addNote"}}}
{"at":1798884647183,"compiled":"eyJmb3JtYXQiOjF9"}
{"at":1798884647183,"call":"1","request":{"op":"tool","tool":"trusted.addNote","args":{"text":"done"},"line":1}}
{"at":1798884647183,"call":"1","decision":{"action":"allow","write":true,"destination":"http://stored-shop.invalid"}}
{"at":1798884647183,"call":"1","sent":true}
{"at":1798884647183,"progress":{"steps":1,"spent":624,"computed":624}}
' AS BLOB));
INSERT INTO journal VALUES (4, 8, CAST('{"at":1798884647184,"call":"1","result":{"value":{"text":"done"},"clock":1798884647184}}
{"at":1798884647185,"progress":{"steps":2,"spent":1081,"computed":803}}
{"at":1798884647185,"result":{"value":{"text":"done"},"status":"success"}}
' AS BLOB));
INSERT INTO journal VALUES (5, 0, CAST('{"at":1798884647186,"start":{"format":1,"sandbox":1,"program":{"code":"\n\t\treturn await Promise.all([\n\t\t\tatp.llm.call(\"Keep or refund?\"),\n\t\t\tatp.llm.classify({text: \"It is fine\", categories: [\"refund\", \"keep\"]}),\n\t\t\tatp.llm.extract({prompt: \"The verdict\", schema: {type: \"string\"}}),\n\t\t])","context":{"order":7}},"caller":{"user":"admin","permissions":["admin"]},"seed":"bxGcBFxbKIS+n4PaSinHnG2aWUYsUlt91Zsmef3HjMA=","clock":1798884647186,"timeout":30000,"pausable":true,"services":{"hasLLM":true,"hasEmbedding":true,"hasTools":true},"tools":[{"name":"lookUp","metadata":{"operationType":"read"}}]}}
{"at":1798884647186,"compiled":"eyJmb3JtYXQiOjF9"}
{"at":1798884647186,"call":"1","request":{"op":"llm.call","args":["Keep or refund?"],"line":3}}
{"at":1798884647186,"call":"2","request":{"op":"llm.classify","args":[{"text":"It is fine","categories":["refund","keep"]}],"line":4}}
{"at":1798884647186,"call":"3","request":{"op":"llm.extract","args":[{"prompt":"The verdict","schema":{"type":"string"}}],"line":5}}
{"at":1798884647186,"call":"1","question":{"id":"cb_7CFNICUOKOBRV3S5PMJRAPAKE6","type":"llm","operation":"call","payload":{"prompt":"Keep or refund?","options":{"prompt":"Keep or refund?"}},"expiresAt":4952484647186}}
{"at":1798884647187,"call":"2","question":{"id":"cb_O47EDOUPAJRELTNLWRNSSXCQCZ","type":"llm","operation":"classify","payload":{"text":"It is fine","categories":["refund","keep"],"options":{"text":"It is fine","categories":["refund","keep"]}},"expiresAt":4952484647187}}
{"at":1798884647187,"call":"3","question":{"id":"cb_77FWHQ35F6VOCQHC4O3MRN5DVZ","type":"llm","operation":"extract","payload":{"prompt":"The verdict","schema":{"type":"string"},"options":{"prompt":"The verdict","schema":{"type":"string"}}},"expiresAt":4952484647187}}
{"at":1798884647187,"progress":{"steps":1,"spent":446,"computed":446}}
' AS BLOB));
INSERT INTO journal VALUES (5, 9, CAST('{"at":1798884647188,"call":"1","answer":{"by":"admin"}}
{"at":1798884647188,"call":"1","result":{"value":"keep","clock":1798884647188}}
{"at":1798884647188,"progress":{"steps":2,"spent":507,"computed":507}}
' AS BLOB));
INSERT INTO journal VALUES (6, 0, CAST('{"at":1798884647189,"start":{"format":1,"sandbox":1,"program":{"code":"\n\t\tawait atp.embedding.embed(\"The mug arrived broken\")\n\t\tconst [best] = await atp.embedding.search(\"damaged goods\")\n\t\treturn [best.text, best.similarity]","context":{"order":7}},"caller":{"user":"admin","permissions":["admin"]},"seed":"Ok8rBjRvonI6ehJNvyYtDfZCnnM9R3ZdKIDjqap4cUE=","clock":1798884647189,"timeout":30000,"pausable":true,"services":{"hasLLM":true,"hasEmbedding":true,"hasTools":true},"tools":[{"name":"lookUp","metadata":{"operationType":"read"}}]}}
{"at":1798884647203,"compiled":"eyJmb3JtYXQiOjF9"}
{"at":1798884647203,"call":"1","request":{"op":"embedding.embed","args":{"text":"The mug arrived broken","input":"The mug arrived broken","ids":["emb_6a0659a20a0dcd63"]},"line":2}}
{"at":1798884647203,"call":"1","question":{"id":"cb_KSRHDFLWROQGMO7WSYI4CAYV7Q","type":"embedding","operation":"embed","payload":{"text":"The mug arrived broken","input":"The mug arrived broken","ids":["emb_6a0659a20a0dcd63"]},"expiresAt":4952484647203}}
{"at":1798884647203,"progress":{"steps":1,"drawn":1,"spent":477,"computed":477}}
' AS BLOB));
INSERT INTO journal VALUES (6, 5, CAST('{"at":1798884647204,"call":"1","answer":{"by":"admin"}}
{"at":1798884647204,"call":"1","result":{"value":[0,1],"clock":1798884647204}}
{"at":1798884647204,"call":"2","request":{"op":"embedding.search","args":{"text":"damaged goods","query":"damaged goods"},"line":3}}
{"at":1798884647204,"call":"2","question":{"id":"cb_NK6N7V3DOQUOUK7J3Q4KVBZ3LN","type":"embedding","operation":"search","payload":{"text":"damaged goods","query":"damaged goods"},"expiresAt":4952484647204}}
{"at":1798884647204,"progress":{"steps":2,"drawn":1,"spent":577,"computed":577}}
' AS BLOB));
INSERT INTO journal VALUES (7, 0, CAST('{"at":1798884647205,"start":{"format":1,"sandbox":1,"program":{"code":"\n\t\tenum Share { Half = 2 }\n\t\tinterface Order { total: number }\n\t\tconst order: Order = await api.shop.getOrder({id: context.order})\n\t\treturn (await api.shop.refund({amount: order.total / Share.Half}) as {amount: number}).amount","context":{"order":7}},"caller":{"user":"admin","permissions":["admin"]},"seed":"3O7HF3aYLKNvegc5qHQoXKBlgTWxuII7+eQfFRed4vU=","clock":1798884647205,"timeout":30000,"pausable":true,"services":{"hasLLM":true,"hasEmbedding":true,"hasTools":true},"tools":[{"name":"lookUp","metadata":{"operationType":"read"}}]}}
{"at":1798884647209,"lookup":{"query":{"source":"shop"},"names":{"found":true}}}
{"at":1798884647209,"lookup":{"query":{"source":"shop","name":"getOrder"},"names":{"found":true,"tool":"shop.getOrder"}}}
{"at":1798884647210,"compiled":"eyJmb3JtYXQiOjEsImNvZGUiOiIoYXN5bmMgKCkgPT4ge1xuICBsZXQgU2hhcmU7XG4gICgoU2hhcmUyKSA9PiB7XG4gICAgU2hhcmUyW1NoYXJlMltcIkhhbGZcIl0gPSAyXSA9IFwiSGFsZlwiO1xuICB9KShTaGFyZSB8fCAoU2hhcmUgPSB7fSkpO1xuICBjb25zdCBvcmRlciA9IGF3YWl0IGFwaS5zaG9wLmdldE9yZGVyKHsgaWQ6IGNvbnRleHQub3JkZXIgfSk7XG4gIHJldHVybiAoYXdhaXQgYXBpLnNob3AucmVmdW5kKHsgYW1vdW50OiBvcmRlci50b3RhbCAvIDIgLyogSGFsZiAqLyB9KSkuYW1vdW50O1xufSkoKTtcbiIsIm1hcCI6IntcbiAgXCJ2ZXJzaW9uXCI6IDMsXG4gIFwic291cmNlc1wiOiBbXCI8c3RkaW4+XCJdLFxuICBcIm1hcHBpbmdzXCI6IFwiQ0FBQyxZQUFTO0FBQ1IsTUFBSztBQUFMLElBQUtBLFdBQUw7QUFBYSxJQUFBQSxjQUFBLFVBQU8sS0FBUDtBQUFBLEtBQVI7QUFFTCxRQUFNLFFBQWUsTUFBTSxJQUFJLEtBQUssU0FBUyxFQUFDLElBQUksUUFBUSxNQUFLLENBQUM7QUFDaEUsVUFBUSxNQUFNLElBQUksS0FBSyxPQUFPLEVBQUMsUUFBUSxNQUFNLFFBQVEsYUFBVSxDQUFDLEdBQXVCO0FBQ3pGLEdBQUc7XCIsXG4gIFwibmFtZXNcIjogW1wiU2hhcmVcIl1cbn1cbiJ9"}
{"at":1798884647210,"call":"1","request":{"op":"tool","tool":"shop.getOrder","args":{"id":7},"line":4}}
{"at":1798884647210,"call":"1","decision":{"action":"allow"}}
{"at":1798884647211,"call":"1","result":{"value":{"path":"/orders/7","total":25},"clock":1798884647211}}
{"at":1798884647211,"lookup":{"query":{"source":"shop","name":"refund"},"names":{"found":true,"tool":"shop.refund"}}}
{"at":1798884647211,"call":"2","request":{"op":"tool","tool":"shop.refund","args":{"amount":12.5},"line":5}}
{"at":1798884647211,"call":"2","decision":{"action":"ask","reason":"writes to this source need approval","write":true,"destination":"http://stored-shop.invalid"}}
{"at":1798884647211,"call":"2","question":{"id":"cb_A5YACH7RJMSLIOZ6QCHIM75TYQ","type":"approval","operation":"request","payload":{"message":"Approve operation: shop.refund","context":{"tool":"refund","group":"shop","params":{"amount":12.5},"metadata":{"operationType":"write"}},"gate":{"tool":"shop.refund","destination":"http://stored-shop.invalid","reason":"writes to this source need approval","line":5,"grantable":true}},"expiresAt":4952484647211}}
{"at":1798884647211,"progress":{"steps":2,"spent":5512,"computed":4599}}
' AS BLOB));
INSERT INTO journal VALUES (8, 0, CAST('{"at":1798884647213,"start":{"format":1,"sandbox":1,"program":{"code":"\n\t\tconst text = [Math.random(), crypto.randomUUID(), Date.now()].join()\n\t\tconst echo = await api.trusted.addNote({text})\n\t\tawait atp.approval.request(\"Go on?\")\n\t\treturn echo.text === text","context":{"order":7}},"caller":{"user":"admin","permissions":["admin"]},"seed":"DDZDSoXCj35aD/ypPveJpg4yGRuwnJ6CG1Vz3sOKTgw=","clock":1798884647213,"timeout":30000,"pausable":true,"services":{"hasLLM":true,"hasEmbedding":true,"hasTools":true},"tools":[{"name":"lookUp","metadata":{"operationType":"read"}}]}}
{"at":1798884647214,"lookup":{"query":{"source":"trusted"},"names":{"found":true}}}
{"at":1798884647214,"lookup":{"query":{"source":"trusted","name":"addNote"},"names":{"found":true,"tool":"trusted.addNote"}}}
{"at":1798884647214,"compiled":"eyJmb3JtYXQiOjF9"}
{"at":1798884647214,"call":"1","request":{"op":"tool","tool":"trusted.addNote","args":{"text":"0.8232682913316566,93df1899-5578-4814-8955-a2ebbbdc5483,1798884647213"},"line":3}}
{"at":1798884647214,"call":"1","decision":{"action":"allow","write":true,"destination":"http://stored-shop.invalid"}}
{"at":1798884647214,"call":"1","sent":true}
{"at":1798884647214,"progress":{"steps":1,"drawn":3,"spent":1328,"computed":1328}}
' AS BLOB));
INSERT INTO journal VALUES (8, 8, CAST('{"at":1798884647215,"call":"1","result":{"value":{"text":"0.8232682913316566,93df1899-5578-4814-8955-a2ebbbdc5483,1798884647213"},"clock":1798884647215}}
{"at":1798884647215,"call":"2","request":{"op":"approval.request","args":["Go on?"],"line":4}}
{"at":1798884647215,"call":"2","question":{"id":"cb_P6MCBAV7OBTKFKLRGOVSXGNB4U","type":"approval","operation":"request","payload":{"message":"Go on?"},"expiresAt":4952484647215}}
{"at":1798884647215,"progress":{"steps":2,"drawn":3,"spent":1854,"computed":1597}}
' AS BLOB));
INSERT INTO journal VALUES (9, 0, CAST('{"at":1798884647217,"start":{"format":1,"sandbox":1,"program":{"code":"\n\t\tconst first = await api.shop.refund({amount: 1}).catch(error => error.code)\n\t\treturn [first, (await api.shop.refund({amount: 2})).amount]","context":{"order":7}},"caller":{"user":"admin","permissions":["admin"]},"seed":"uCXOHGIPuPwLYJFyXE/38VPKidujhkC8Tc07FPD+M20=","clock":1798884647216,"timeout":30000,"pausable":true,"services":{"hasLLM":true,"hasEmbedding":true,"hasTools":true},"tools":[{"name":"lookUp","metadata":{"operationType":"read"}}]}}
{"at":1798884647217,"lookup":{"query":{"source":"shop"},"names":{"found":true}}}
{"at":1798884647217,"lookup":{"query":{"source":"shop","name":"refund"},"names":{"found":true,"tool":"shop.refund"}}}
{"at":1798884647217,"compiled":"eyJmb3JtYXQiOjF9"}
{"at":1798884647217,"call":"1","request":{"op":"tool","tool":"shop.refund","args":{"amount":1},"line":2}}
{"at":1798884647217,"call":"1","decision":{"action":"ask","reason":"writes to this source need approval","write":true,"destination":"http://stored-shop.invalid"}}
{"at":1798884647217,"call":"1","question":{"id":"cb_KJUGUGDLN7VMK522NVMPL23WZL","type":"approval","operation":"request","payload":{"message":"Approve operation: shop.refund","context":{"tool":"refund","group":"shop","params":{"amount":1},"metadata":{"operationType":"write"}},"gate":{"tool":"shop.refund","destination":"http://stored-shop.invalid","reason":"writes to this source need approval","line":2,"grantable":true}},"expiresAt":4952484647217}}
{"at":1798884647217,"progress":{"steps":1,"spent":331,"computed":331}}
' AS BLOB));
INSERT INTO journal VALUES (9, 8, CAST('{"at":1798884647218,"call":"1","answer":{"by":"admin","approved":false}}
{"at":1798884647218,"call":"1","result":{"error":{"code":"APPROVAL_DENIED","message":"shop.refund was denied","hint":"It was not run. Do not try again unless the person asks for it."},"clock":1798884647218}}
{"at":1798884647218,"call":"2","request":{"op":"tool","tool":"shop.refund","args":{"amount":2},"line":3}}
{"at":1798884647218,"call":"2","decision":{"action":"ask","reason":"writes to this source need approval","write":true,"destination":"http://stored-shop.invalid"}}
{"at":1798884647218,"call":"2","question":{"id":"cb_WMM5RHNCA4UR5WQEBKNNNEQTXZ","type":"approval","operation":"request","payload":{"message":"Approve operation: shop.refund","context":{"tool":"refund","group":"shop","params":{"amount":2},"metadata":{"operationType":"write"}},"gate":{"tool":"shop.refund","destination":"http://stored-shop.invalid","reason":"writes to this source need approval","line":3,"grantable":true}},"expiresAt":4952484647218}}
{"at":1798884647218,"progress":{"steps":2,"spent":474,"computed":474}}
' AS BLOB));
INSERT INTO journal VALUES (10, 0, CAST('{"at":1798884647220,"start":{"format":1,"sandbox":1,"program":{"code":"\n\t\tfor (const amount of [1, 2]) await api.shop.refund({id: 7, amount})\n\t\tawait atp.llm.call(\"Halfway\")\n\t\tfor (const amount of [3, 4]) await api.shop.refund({id: 7, amount})\n\t\treturn \"refunded\"","context":{"order":7}},"caller":{"user":"admin","permissions":["admin"]},"seed":"0Eg2L5IMvJKhe8+tKZ6Po2cMFKZsPTGsPW2jvlXk3IM=","clock":1798884647220,"timeout":30000,"pausable":true,"services":{"hasLLM":true,"hasEmbedding":true,"hasTools":true},"tools":[{"name":"lookUp","metadata":{"operationType":"read"}}]}}
{"at":1798884647220,"lookup":{"query":{"source":"shop"},"names":{"found":true}}}
{"at":1798884647220,"lookup":{"query":{"source":"shop","name":"refund"},"names":{"found":true,"tool":"shop.refund"}}}
{"at":1798884647220,"compiled":"eyJmb3JtYXQiOjF9"}
{"at":1798884647220,"call":"1","request":{"op":"tool","tool":"shop.refund","args":{"id":7,"amount":1},"line":2}}
{"at":1798884647220,"call":"1","decision":{"action":"ask","reason":"writes to this source need approval","write":true,"destination":"http://stored-shop.invalid"}}
{"at":1798884647220,"call":"1","question":{"id":"cb_AMH5V227ARE53XPNI2NZWGRWLC","type":"approval","operation":"request","payload":{"message":"Approve operation: shop.refund","context":{"tool":"refund","group":"shop","params":{"id":7,"amount":1},"metadata":{"operationType":"write"}},"gate":{"tool":"shop.refund","destination":"http://stored-shop.invalid","reason":"writes to this source need approval","line":2,"grantable":true}},"expiresAt":4952484647220}}
{"at":1798884647220,"progress":{"steps":1,"spent":418,"computed":418}}
' AS BLOB));
INSERT INTO journal VALUES (10, 8, CAST('{"at":1798884647221,"call":"1","answer":{"by":"admin","approved":true,"grant":{"calls":2,"arguments":{"id":7}}}}
{"at":1798884647221,"call":"1","decision":{"action":"allow","reason":"approved","write":true,"destination":"http://stored-shop.invalid"}}
{"at":1798884647221,"call":"1","sent":true}
' AS BLOB));
INSERT INTO journal VALUES (10, 11, CAST('{"at":1798884647222,"call":"1","result":{"value":{"id":7,"amount":1},"clock":1798884647222}}
{"at":1798884647222,"call":"2","request":{"op":"tool","tool":"shop.refund","args":{"id":7,"amount":2},"line":2}}
{"at":1798884647222,"call":"2","decision":{"action":"allow","reason":"granted","write":true,"grant":"cb_AMH5V227ARE53XPNI2NZWGRWLC","destination":"http://stored-shop.invalid"}}
{"at":1798884647222,"call":"2","sent":true}
{"at":1798884647222,"progress":{"steps":2,"spent":595,"computed":543}}
' AS BLOB));
INSERT INTO journal VALUES (10, 16, CAST('{"at":1798884647223,"call":"2","result":{"value":{"id":7,"amount":2},"clock":1798884647223}}
{"at":1798884647223,"call":"3","request":{"op":"llm.call","args":["Halfway"],"line":3}}
{"at":1798884647223,"call":"3","question":{"id":"cb_7OC6XZUQ27V5FOWSFBE3OISHYC","type":"llm","operation":"call","payload":{"prompt":"Halfway","options":{"prompt":"Halfway"}},"expiresAt":4952484647223}}
{"at":1798884647223,"progress":{"steps":3,"spent":967,"computed":671}}
' AS BLOB));
INSERT INTO journal VALUES (11, 0, CAST('{"at":1798884647224,"start":{"format":1,"sandbox":1,"program":{"code":"const note = await api.trusted.addNote({text: String(Math.random())});return note.txet.length","context":{"order":7}},"caller":{"user":"admin","permissions":["admin"]},"seed":"ZtqRILuHcfoCegZA9QBVWkNaKz9/3lWbP2o3435fXJM=","clock":1798884647224,"timeout":30000,"pausable":true,"services":{"hasLLM":true,"hasEmbedding":true,"hasTools":true},"tools":[{"name":"lookUp","metadata":{"operationType":"read"}}]}}
{"at":1798884647225,"lookup":{"query":{"source":"trusted"},"names":{"found":true}}}
{"at":1798884647225,"lookup":{"query":{"source":"trusted","name":"addNote"},"names":{"found":true,"tool":"trusted.addNote"}}}
{"at":1798884647225,"compiled":"eyJmb3JtYXQiOjF9"}
{"at":1798884647225,"call":"1","request":{"op":"tool","tool":"trusted.addNote","args":{"text":"0.5434984105511497"},"line":1}}
{"at":1798884647225,"call":"1","decision":{"action":"allow","write":true,"destination":"http://stored-shop.invalid"}}
{"at":1798884647225,"call":"1","sent":true}
{"at":1798884647225,"progress":{"steps":1,"drawn":1,"spent":583,"computed":583}}
' AS BLOB));
INSERT INTO journal VALUES (11, 8, CAST('{"at":1798884647226,"call":"1","result":{"value":{"text":"0.5434984105511497"},"clock":1798884647226}}
{"at":1798884647226,"progress":{"steps":2,"drawn":1,"spent":932,"computed":707}}
{"at":1798884647226,"result":{"error":{"code":"SCRIPT_ERROR","name":"TypeError","message":"Cannot read property ''length'' of undefined or null","hint":"Look for a missing await, or return the value to see its real shape. Use ?. for what may be absent.","line":1,"column":88,"excerpt":"const note = await api.trusted.addNote({text: String(Math.random())});return note.txet.length"},"status":"error"}}
' AS BLOB));
INSERT INTO journal VALUES (12, 0, CAST('{"at":1798884647228,"start":{"format":1,"sandbox":1,"program":{"code":"await atp.approval.request(\"Try again?\");const note = await api.trusted.addNote({text: String(Math.random())});return typeof note.text","context":{"order":7}},"caller":{"user":"admin","permissions":["admin"]},"seed":"qbp8insSbPTcPDUuuyuT26wNfJ6al5j18eBxAtExzZc=","clock":1798884647224,"timeout":30000,"pausable":true,"inheritance":{"from":"ex_TQBLK4JMAI74K5M5GOJEXJXFRG","draws":[{"seed":"ZtqRILuHcfoCegZA9QBVWkNaKz9/3lWbP2o3435fXJM=","count":1}],"calls":[{"op":"tool","tool":"trusted.addNote","args":{"text":"0.5434984105511497"},"write":true,"completed":true,"result":{"value":{"text":"0.5434984105511497"},"clock":1798884647226}}]}}}
' AS BLOB));
INSERT INTO journal VALUES (12, 1, CAST('{"at":1798884647229,"compiled":"eyJmb3JtYXQiOjF9"}
{"at":1798884647229,"call":"1","request":{"op":"approval.request","args":["Try again?"],"line":1}}
{"at":1798884647229,"call":"1","question":{"id":"cb_RCR2NE6W5CHWCZKFXPM4CHCKB6","type":"approval","operation":"request","payload":{"message":"Try again?"},"expiresAt":4952484647229}}
{"at":1798884647229,"progress":{"steps":1,"spent":341,"computed":341}}
' AS BLOB));
INSERT INTO journal VALUES (13, 0, CAST('{"at":1798884647231,"start":{"format":1,"sandbox":1,"program":{"code":"return Object.keys(await api.client.lookUp({}))"},"caller":{"user":"admin","permissions":["admin"],"session":"ses_XQB2FU2DT2X3AUMCXPBEBF6VUB"},"seed":"oVhubaQ3dfGgay560lYMK8W0UTer3tNWzEzWyA/dmBI=","clock":1798884647231,"timeout":30000,"pausable":true,"services":{"hasTools":true},"tools":[{"name":"lookUp","metadata":{"operationType":"read"}}]}}
{"at":1798884647231,"lookup":{"query":{"source":"client"},"names":{"found":true}}}
{"at":1798884647231,"lookup":{"query":{"source":"client","name":"lookUp"},"names":{"found":true,"tool":"client.lookUp"}}}
{"at":1798884647231,"compiled":"eyJmb3JtYXQiOjF9"}
{"at":1798884647231,"call":"1","request":{"op":"tool","tool":"client.lookUp","args":{},"line":1}}
{"at":1798884647231,"call":"1","decision":{"action":"allow"}}
{"at":1798884647231,"call":"1","question":{"id":"cb_2XZA6KCIPNGSTPCNC6DSGKAQMB","type":"tool","operation":"call","payload":{"toolName":"lookUp","namespace":"client","input":{}},"expiresAt":4952484647231}}
{"at":1798884647231,"call":"1","sent":true}
{"at":1798884647231,"progress":{"steps":1,"spent":267,"computed":267}}
' AS BLOB));
INSERT INTO journal VALUES (14, 0, CAST('{"at":1798884647232,"start":{"format":1,"sandbox":1,"program":{"code":"return await api.trusted.addNote({text: \"cut off\"}).catch(error => error.code)"},"caller":{"user":"admin","permissions":["admin"]},"seed":"NavNMOwvHFee3ookG48sPIN1dE/7b9ch9Y5jHTj5C9c=","clock":1798884647232,"timeout":30000,"pausable":true}}
' AS BLOB));
INSERT INTO journal VALUES (14, 1, CAST('{"at":1798884647232,"lookup":{"query":{"source":"trusted"},"names":{"found":true}}}
{"at":1798884647232,"lookup":{"query":{"source":"trusted","name":"addNote"},"names":{"found":true,"tool":"trusted.addNote"}}}
{"at":1798884647232,"compiled":"eyJmb3JtYXQiOjF9"}
{"at":1798884647232,"call":"1","request":{"op":"tool","tool":"trusted.addNote","args":{"text":"cut off"},"line":1}}
{"at":1798884647232,"call":"1","decision":{"action":"allow","write":true,"destination":"http://stored-shop.invalid"}}
{"at":1798884647232,"call":"1","sent":true}
{"at":1798884647232,"progress":{"steps":1,"spent":325,"computed":325}}
' AS BLOB));
INSERT INTO journal VALUES (15, 0, CAST('{"at":1798884647233,"start":{"format":1,"sandbox":1,"program":{"code":"\n\t\tconst after = (ms, value) => new Promise(resolve => setTimeout(resolve, ms, value))\n\t\tconst fired = await after(1, \"fired\")\n\t\tconst [first] = await Promise.all([Promise.race([after(2e9, \"far off\"), after(2000, \"overdue\")]), atp.approval.request(\"Go on?\")])\n\t\treturn [fired, first]","context":{"order":7}},"caller":{"user":"admin","permissions":["admin"]},"seed":"lStT+c9VNjl3uTYRTkpE+RjoTSC0k5xfjRk17/bhyFc=","clock":1798884647233,"timeout":30000,"pausable":true,"services":{"hasLLM":true,"hasEmbedding":true,"hasTools":true},"tools":[{"name":"lookUp","metadata":{"operationType":"read"}}]}}
{"at":1798884647234,"compiled":"eyJmb3JtYXQiOjF9"}
{"at":1798884647234,"call":"1","request":{"op":"timer","args":1798884647234,"line":2,"due":1798884647234}}
{"at":1798884647234,"call":"1","result":{"clock":1798884647234}}
{"at":1798884647234,"call":"2","request":{"op":"timer","args":1800884647234,"line":2,"due":1800884647234}}
{"at":1798884647234,"call":"3","request":{"op":"timer","args":1798884649234,"line":2,"due":1798884649234}}
{"at":1798884647234,"call":"4","request":{"op":"approval.request","args":["Go on?"],"line":4}}
{"at":1798884647234,"call":"4","question":{"id":"cb_MYAEKQRDWDNPFD6Q7T4GN7F5ZQ","type":"approval","operation":"request","payload":{"message":"Go on?"},"expiresAt":4952484647234}}
{"at":1798884647234,"progress":{"steps":2,"spent":635,"computed":635}}
' AS BLOB));
INSERT INTO expiring VALUES ('session/ses_F4LDESULZCYLT4HPYL74DJLVUO', 4954558245143, CAST('{"principal":{"caller":{"user":"admin","permissions":["admin"],"session":"ses_F4LDESULZCYLT4HPYL74DJLVUO"}},"keyId":"796d1b165daad19775abd3baa51dd26861bff4d585c8aceaf702c9933d300227"}' AS BLOB));
INSERT INTO expiring VALUES ('shape/"admin""shop.getOrder"', 1806660647153, CAST('{"types":["object"],"fields":{"path":{"types":["string"]},"total":{"types":["number"]}}}' AS BLOB));
INSERT INTO expiring VALUES ('shape/"admin""trusted.addNote"', 1806660647156, CAST('{"types":["object"],"fields":{"text":{"types":["string"]}}}' AS BLOB));
INSERT INTO expiring VALUES ('shape/"admin""shop.refund"', 1806660647222, CAST('{"types":["object"],"fields":{"amount":{"types":["number"]},"id":{"types":["number"]}}}' AS BLOB));
INSERT INTO expiring VALUES ('session/ses_XQB2FU2DT2X3AUMCXPBEBF6VUB', 4954558245000, CAST('{"principal":{"caller":{"user":"admin","permissions":["admin"],"session":"ses_XQB2FU2DT2X3AUMCXPBEBF6VUB"},"services":{"hasTools":true},"tools":[{"name":"lookUp","metadata":{"operationType":"read"}}]},"keyId":"796d1b165daad19775abd3baa51dd26861bff4d585c8aceaf702c9933d300227"}' AS BLOB));
COMMIT;
