# Limits for envoy-ratelimit.yaml, in the format of envoyproxy/ratelimit.
# Name this file in Weir's rules file, as in: envoy: envoy-limits.yaml

domain: app
descriptors:
  - key: remote_address
    rate_limit: {name: by-address, unit: minute, requests_per_unit: 100}
  - key: generic_key
    value: login
    descriptors:
      - key: remote_address
        rate_limit: {name: login, unit: minute, requests_per_unit: 5}
