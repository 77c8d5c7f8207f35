// The context is the body that the helpdesk posted.
const order = (await api.shop.listOrders()).find(order => order.id === context.order)
if (!order) throw new Error(`There is no order ${context.order}`)

const reason = /cracked|broken/.test(order.message) ? "damaged" : /not arrived/.test(order.message) ? "missing" : null
if (!reason) return "nothing to refund"

await api.shop.refundOrder({ id: order.id, reason })
return `refunded as ${reason}`
