((/** @type {Host} */ host) => ({
  performance: { timeOrigin: host.started, now: () => host.now() - host.started },
}));
