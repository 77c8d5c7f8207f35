sources:
  shop: {openapi: "${SHOP_URL}/openapi.yaml", baseUrl: "${SHOP_URL}"}
  desk:
    scripts:
      nightly:
        file: ./nightly.ts
        description: Sums up the orders and the refunds.
        schedule: {cron: "0 3 * * *", timezone: Europe/Zurich}
      triage:
        file: ./triage.ts
        description: Refunds an order that a customer complains of.
        allow: [shop.listOrders, {tool: shop.refundOrder, when: 'args.reason == "damaged"'}]
        hook: {secret: "${HOOK_SECRET}"}
