name: shop-limits
domain: shop
descriptors:
  - key: route
    rate_limit: {unit: minute, requests_per_unit: 5}
  - key: route
    value: /cart/*
    detailed_metric: true
    rate_limit: {unit: MINUTE, requests_per_unit: 2}
  - key: route
    value: /cart/1*
    rate_limit: {unit: minute, requests_per_unit: 3}
  - key: route
    value: /cart/10
    rate_limit: {unit: Minute, requests_per_unit: 4}
  - key: route
    value: "*/img/*.png"
    value_to_metric: true
    rate_limit: {unit: minute, requests_per_unit: 6}
  - key: file
    value: docs/*
    share_threshold: true
    rate_limit: {unit: hour, requests_per_unit: 2}
    descriptors:
      - key: user
        rate_limit: {unit: hour, requests_per_unit: 1}
  - key: org
    rate_limit: null
    shadow_mode: true
    descriptors:
      - key: user
        rate_limit: {unit: second, requests_per_unit: 1}
  - key: org
    value: acme
    descriptors:
      - key: team
        rate_limit: {unit: day, requests_per_unit: 9}
  - key: plan
    value: internal
    rate_limit: {unlimited: true}
  - key: plan
    value: closed
    rate_limit: {unit: minute, requests_per_unit: 0}
  - key: plan
    value: vip
    rate_limit: {name: vip, unit: minute, requests_per_unit: 50, replaces: [{name: general}]}
  - key: user
    rate_limit: {name: general, unit: minute, requests_per_unit: 1}
  - key: trial
    shadow_mode: true
    rate_limit: {unit: minute, requests_per_unit: 1}
  - key: tokens
    rate_limit: {unit: minute, requests_per_unit: 100}
  - key: a
    rate_limit: {unit: minute, requests_per_unit: 1}
  - key: a_b
    rate_limit: {unit: minute, requests_per_unit: 1}
  - key: remote_address
    rate_limit: {unit: year, requests_per_unit: 3}
  - {key: per, value: week, rate_limit: {unit: week, requests_per_unit: 1}}
  - {key: per, value: month, rate_limit: {unit: month, requests_per_unit: 1}}
  - {key: code, value: 007, rate_limit: {unit: minute, requests_per_unit: 7}}
