// Package weir has no code: import the package for your job.
//
//   - [engine] is the limiter.
//   - [httplimit], [fastlimit] and [grpclimit] are middleware for net/http, fasthttp
//     and gRPC, and [rules] loads the rules file that they apply.
//   - [sharedlimit] and [fleet] share limits between nodes through Redis.
//   - [server] is the daemon.
package weir

// These imports make "go get" of the module's root record all that the packages need.
import (
	_ "github.com/weir/weir/engine"             // the limiter
	_ "github.com/weir/weir/engine/fleet"       // shared limits
	_ "github.com/weir/weir/server"             // the daemon
	_ "github.com/weir/weir/server/fastlimit"   // fasthttp
	_ "github.com/weir/weir/server/grpclimit"   // gRPC
	_ "github.com/weir/weir/server/httplimit"   // net/http
	_ "github.com/weir/weir/server/rules"       // the rules file
	_ "github.com/weir/weir/server/sharedlimit" // shared limits in the rules
)
