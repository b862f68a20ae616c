// Command emptyserver answers every request with an empty 200, on a fasthttp
// server with the daemon's settings: the baseline for its speed.
// Its one argument is the address.
package main

import (
	"log"
	"os"

	"github.com/valyala/fasthttp"

	"github.com/weir/weir/server/internal/front/httpd"
)

func main() {
	log.Fatal(httpd.NewFastHTTP(func(*fasthttp.RequestCtx) {}).ListenAndServe(os.Args[1]))
}
