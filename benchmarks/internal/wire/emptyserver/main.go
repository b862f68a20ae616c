// Command emptyserver answers every request with an empty 200, on a fasthttp
// server with the daemon's settings. Its one argument is the address.
package main

import (
	"log"
	"os"

	"github.com/valyala/fasthttp"

	"github.com/weir/weir/server"
)

func main() {
	log.Fatal(server.NewHTTPServer(func(*fasthttp.RequestCtx) {}).ListenAndServe(os.Args[1]))
}
