# Traefik's static configuration: traefik --configFile=/etc/traefik/traefik.yaml

entryPoints:
  web:
    address: ":80"
    forwardedHeaders:
      # Load balancers in front of Traefik: the same as Weir's trusted_proxies.
      trustedIPs: [192.0.2.0/24]

providers:
  file:
    filename: /etc/traefik/traefik-routes.yaml

global:
  checkNewVersion: false
  sendAnonymousUsage: false
