openapi: 3.1.0
info: {title: Sample shop, version: "1"}
paths:
  /orders:
    get:
      operationId: listOrders
      summary: List the orders, each with its customer's latest message
      responses:
        "200":
          description: Every order
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/Order"}}
  /orders/{id}/refund:
    post:
      operationId: refundOrder
      summary: Pay an order back in full
      parameters:
        - {name: id, in: path, required: true, schema: {type: integer}}
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [reason]
              properties:
                reason: {type: string}
      responses:
        "200":
          description: The refunded order
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Order"}
        "404": {description: There is no such order}
        "409": {description: The order was refunded already}
components:
  schemas:
    Order:
      type: object
      required: [id, item, total, message, refunded]
      properties:
        id: {type: integer}
        item: {type: string}
        total: {type: number}
        message: {type: string}
        refunded: {type: boolean}
