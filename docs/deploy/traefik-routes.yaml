# Traefik asks Weir about every request, and answers 500 if Weir is down.

http:
  routers:
    app:
      rule: PathPrefix(`/`)
      # Put weir before any middleware that changes the path.
      middlewares: [weir]
      service: app

  services:
    app:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:3000

  middlewares:
    weir:
      chain:
        middlewares: [weir-clean, weir-ask]

    # A trusted balancer may relay these from its client, and Traefik would then
    # prefer them to the real request.
    weir-clean:
      headers:
        customRequestHeaders:
          X-Forwarded-Method: ""
          X-Forwarded-Uri: ""
          X-Forwarded-Host: ""

    weir-ask:
      forwardAuth:
        address: http://127.0.0.1:8080/v1/auth/traefik
        # Keeps the X-Forwarded-For of the entry point's trustedIPs.
        trustForwardHeader: true
        # Add any other header that the rules file names, but an id_header or
        # tier_header only if an earlier middleware overwrites it. The last four are
        # for address_header, and believed only from a hop in trusted_proxies.
        authRequestHeaders: [X-API-Key, Authorization, Cookie, Origin, Access-Control-Request-Method, User-Agent, Referer,
          CF-Connecting-IP, True-Client-IP, X-Real-IP, Forwarded]
