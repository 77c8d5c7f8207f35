openapi: 3.0.3
info: {title: Mock upstream, version: "1"}
components:
  parameters:
    Page: {name: page, in: query, schema: {type: integer}}
  requestBodies:
    Any: {content: {application/json: {schema: {type: object}}}}
  responses:
    OK: {description: Done}
paths:
  /orders:
    get:
      operationId: listOrders
      summary: Lists the orders of a customer
      parameters:
        - {name: customer, in: query, schema: {type: string}}
        - {name: tags, in: query, schema: {type: array, items: {type: string}}}
        - {name: where, in: query, style: deepObject, schema: {type: object}}
        - {name: X-Trace, in: header, schema: {type: string, enum: ["on", "off"]}}
        - $ref: "#/components/parameters/Page"
      responses: &ok {"200": {$ref: "#/components/responses/OK"}}
  /pets/{id}:
    parameters: [{name: id, in: path, required: true, schema: {type: integer}}]
    get: {operationId: getPetById, summary: "Gets a pet */ by id", responses: *ok}
    put:
      operationId: pets/update
      requestBody: {content: {application/json: {schema: {type: object, properties: {id: {type: integer}}}}}}
      responses: *ok
    delete: {operationId: removePet, x-destructive: true, x-requires-approval: true, responses: *ok}
  /bulk:
    post:
      operationId: bulk
      requestBody: {content: {application/json: {schema: {type: array, items: {type: integer}}}}}
      responses: *ok
  /form:
    post:
      operationId: form
      requestBody:
        required: true
        content: {application/x-www-form-urlencoded: {schema: {type: object, required: [name], properties: {name: {type: string}}}}}
      responses: *ok
  /refund:
    post: {operationId: refund, summary: Pays an order back, requestBody: &any {$ref: "#/components/requestBodies/Any"}, responses: *ok}
  /count: {post: {operationId: count, requestBody: *any, responses: *ok}}
  /recall: {post: {operationId: recall, requestBody: *any, responses: *ok}}
  /nothing: {post: {operationId: nothing, requestBody: *any, responses: *ok}}
  /broken: {post: {operationId: broken, requestBody: *any, responses: *ok}}
  /slow: {post: {operationId: slow, requestBody: *any, responses: *ok}}
  /hang: {get: {operationId: hang, responses: *ok}}
  /send: {post: {operationId: send, requestBody: *any, responses: *ok}}
  /secret: {get: {operationId: secret, responses: *ok}}
  /word: {get: {operationId: secretWord, responses: *ok}}
