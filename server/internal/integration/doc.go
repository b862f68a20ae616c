// Package integration tests the weir binary as a process: behind real proxies
// running the files in docs/deploy, and under signals, crashes and floods.
//
// The build tag integration selects those tests, and soak selects TestSoak. They
// use only loopback, where clients take addresses across 127.0.0.0/8, as Linux allows.
package integration
