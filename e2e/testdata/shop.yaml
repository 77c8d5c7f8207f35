openapi: 3.0.3
info: {title: Mock shop, version: "1"}
paths:
  /orders:
    get:
      operationId: listOrders
      parameters: [{name: status, in: query, schema: {type: string}}]
      responses: {"200": {description: The orders}}
  /orders/{id}:
    get:
      operationId: getOrder
      parameters: [{name: id, in: path, required: true, schema: {type: integer}}]
      responses: {"200": {description: The order}}
  /notes:
    post:
      operationId: addNote
      requestBody:
        content:
          application/json:
            schema: {type: object, properties: {text: {type: string}}}
      responses: {"200": {description: The note}}
  /refunds:
    post:
      operationId: refund
      requestBody:
        content:
          application/json:
            schema: {type: object, properties: {id: {type: integer}, amount: {type: number}, memo: {type: string}}}
      responses: {"200": {description: The refund}}
