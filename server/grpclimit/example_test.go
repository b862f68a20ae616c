package grpclimit_test

import (
	"context"
	"log"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/weir/weir/server/grpclimit"
	"github.com/weir/weir/server/rules"
)

func ExamplePerIP() {
	server := grpc.NewServer(grpclimit.PerIP(100, time.Minute).ServerOptions()...)
	defer server.Stop()
}

func ExampleNew() {
	set, err := rules.New(&rules.Config{
		Limits: map[string]rules.Limit{"bytes": {Rate: "1000000/min"}},
		Rules:  []rules.Rule{{Path: []string{"/shop.Orders/*"}, Limit: "bytes", Key: []string{"ip"}}},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer set.Close()

	limit := grpclimit.New(set, grpclimit.WithCost("bytes", func(_ context.Context, call grpclimit.Call) int64 {
		message, _ := call.Request.(proto.Message) // nil for a stream
		return int64(proto.Size(message)) + 100
	}))
	server := grpc.NewServer(grpc.ChainUnaryInterceptor(limit.Unary), grpc.ChainStreamInterceptor(limit.Stream))
	defer server.Stop()
}
