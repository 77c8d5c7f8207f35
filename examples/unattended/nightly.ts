const orders = await api.shop.listOrders()
const refunded = orders.filter(order => order.refunded)
return { orders: orders.length, refunded: refunded.length, paidBack: refunded.reduce((sum, order) => sum + order.total, 0) }
