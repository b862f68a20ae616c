// Package routers tests Weir's net/http middleware under chi and gin. The tests
// are in this module to keep both out of Weir's go.mod.
package routers
