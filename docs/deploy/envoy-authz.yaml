# Envoy asks Weir about every request through ext_authz, under Weir's own rules.

static_resources:
  listeners:
    - address: {socket_address: {address: 0.0.0.0, port_value: 80}}
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: app
                use_remote_address: true
                route_config:
                  virtual_hosts:
                    - name: app
                      domains: ["*"]
                      routes:
                        - match: {prefix: /}
                          route: {cluster: app}
                http_filters:
                  # Put this before any filter that changes the path.
                  - name: envoy.filters.http.ext_authz
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthz
                      transport_api_version: V3
                      # Write false to answer 403 while Weir is down.
                      failure_mode_allow: true
                      # Add any other header that the rules file names, but an id_header or tier_header
                      # only if an earlier filter overwrites it. Authorization is always sent. The last
                      # four are for address_header, and believed only from a hop in trusted_proxies.
                      allowed_headers:
                        patterns:
                          - exact: x-api-key
                          - exact: cookie
                          - exact: origin
                          - exact: access-control-request-method
                          - exact: user-agent
                          - exact: referer
                          - exact: cf-connecting-ip
                          - exact: true-client-ip
                          - exact: x-real-ip
                          - exact: forwarded
                      http_service:
                        server_uri: {uri: "http://127.0.0.1:8080", cluster: weir, timeout: 2s}
                        path_prefix: /v1/auth/envoy
                        authorization_request:
                          headers_to_add:
                            # Weir reads this from the right, so what a client has written counts for nothing.
                            - key: x-weir-forwarded-for
                              value: "%REQ(X-FORWARDED-FOR)%,%DOWNSTREAM_DIRECT_REMOTE_ADDRESS_WITHOUT_PORT%"
                        authorization_response:
                          allowed_client_headers_on_success:
                            patterns:
                              - prefix: ratelimit
                              - prefix: x-ratelimit-
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router

  clusters:
    - name: app
      load_assignment:
        cluster_name: app
        endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 3000}}}}]}]
    - name: weir
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config: {http_protocol_options: {}}
          # Below Weir's 5 minutes, so that no request is sent on a connection as it closes.
          common_http_protocol_options: {idle_timeout: 60s}
      # A request past these is let through, so a crowd of clients must not reach them.
      circuit_breakers: {thresholds: [{max_requests: 100000, max_pending_requests: 100000}]}
      load_assignment:
        cluster_name: weir
        endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 8080}}}}]}]
