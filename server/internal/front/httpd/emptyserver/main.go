// Command emptyserver answers every request with an empty 200, on a fasthttp
// server with the daemon's bounds: the baseline for its speed.
// Its one argument is the address.
package main

import (
	"log"
	"os"

	"github.com/valyala/fasthttp"
)

func main() {
	server := fasthttp.Server{
		Handler:               func(*fasthttp.RequestCtx) {},
		ReadBufferSize:        64 << 10,
		WriteBufferSize:       16 << 10,
		MaxRequestBodySize:    1 << 20,
		NoDefaultServerHeader: true,
		NoDefaultContentType:  true,
		LazyRequestTime:       true,
	}
	log.Fatal(server.ListenAndServe(os.Args[1]))
}
