# The harness supplies the bundled worker.js and the shop's certificate (--import-path), and the shop's address (--external-addr).
using Workerd = import "/workerd/workerd.capnp";

const config :Workerd.Config = (
  sockets = [(name = "http", address = "127.0.0.1:0", http = (), service = "codemode")],
  services = [
    (name = "shop", external = (https = (certificateHost = "example.com", tlsOptions = (trustedCertificates = [embed "/shop.pem"])))),
    (name = "codemode", worker = (
      modules = [(name = "worker.js", esModule = embed "/worker.js")],
      compatibilityDate = "2026-12-01",
      bindings = [(name = "LOADER", workerLoader = ()), (name = "SHOP", service = "shop")],
      globalOutbound = "shop",
    )),
  ],
);
