# Envoy asks Weir's rate limit service about every request, under the limits in envoy-limits.yaml:
#   weir serve --config RULES --envoy 127.0.0.1:8082

static_resources:
  listeners:
    - address: {socket_address: {address: 0.0.0.0, port_value: 80}}
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: app
                # Without this, clients choose their own remote_address. Behind load
                # balancers, give their number as xff_num_trusted_hops too.
                use_remote_address: true
                # So that /a/../login and //login meet the route for /login.
                normalize_path: true
                merge_slashes: true
                route_config:
                  virtual_hosts:
                    - name: app
                      domains: ["*"]
                      routes:
                        - match: {prefix: /login, case_sensitive: false}
                          route:
                            cluster: app
                            rate_limits:
                              - actions: [{remote_address: {}}]
                              - actions: [{generic_key: {descriptor_value: login}}, {remote_address: {}}]
                        - match: {prefix: /}
                          route:
                            cluster: app
                            rate_limits:
                              - actions: [{remote_address: {}}]
                http_filters:
                  - name: envoy.filters.http.ratelimit
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit
                      domain: app
                      # A timeout lets the request through. Weir waits for Redis for at most half of it.
                      timeout: 2s
                      # Write true to answer 500 while Weir is down.
                      failure_mode_deny: false
                      enable_x_ratelimit_headers: DRAFT_VERSION_03
                      rate_limit_service:
                        transport_api_version: V3
                        grpc_service:
                          envoy_grpc: {cluster_name: weir}
                          # If the daemon has a token:
                          # initial_metadata: [{key: authorization, value: Bearer TOKEN}]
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
          explicit_http_config: {http2_protocol_options: {}}
      # A call past these is let through, so a crowd of clients must not reach them.
      circuit_breakers: {thresholds: [{max_requests: 100000, max_pending_requests: 100000}]}
      load_assignment:
        cluster_name: weir
        endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 8082}}}}]}]
