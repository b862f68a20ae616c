// Package conformance holds only tests. They send one table of requests through
// both middlewares and the daemon's /v1/auth routes, and require the same answers.
package conformance
