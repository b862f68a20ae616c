# Rules for a typical API. After an edit, run: weir check weir.yaml

# Load balancers in front of the proxy, whose X-Forwarded-For is believed.
# Replace this example range with theirs, or delete the line if there are none.
trusted_proxies: [192.0.2.0/24]

limits:
  api:
    rate: 20/min   # for anyone without a key, by address
    tiers: {free: 100/min, paid: {rate: 1000/min, burst: 200}}
  login:     {rate: 5/15min, algorithm: sliding-log, ban: 1h}
  whole-api: {rate: 5000/s}

clients:
  header: X-API-Key
  # Replace these. To keep a key out of the file, write sha256:HEX in its place,
  # with HEX from: printf %s KEY | sha256sum
  keys:
    example-free-key: free alice   # KEY: TIER CLIENT-ID
    example-paid-key: paid acme

# Every rule that matches applies. A request that matches none is not limited.
rules:
  - {path: /healthz, exempt: true}
  - {path: /login, method: POST, limit: login, key: ip}
  - {path: /api/*, limit: api, key: client}
  - {path: /api/*, limit: whole-api, key: global}
