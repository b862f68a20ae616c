package wire

import (
	"bytes"
	"io"
	"net"
	"time"
)

// Distant returns an address at which the server is one round trip away. All the delay is on the way there.
func (l *Lab) Distant(server string, roundTrip time.Duration) (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	l.stops = append(l.stops, func() { listener.Close() })
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go relay(client, server, roundTrip)
		}
	}()
	return listener.Addr().String(), nil
}

func relay(client net.Conn, addr string, delay time.Duration) {
	defer client.Close()
	server, err := net.Dial("tcp", addr)
	if err != nil {
		return
	}
	type packet struct {
		data []byte
		due  time.Time
	}
	travelling := make(chan packet, 1024)
	defer close(travelling)
	go func() {
		defer server.Close()
		for p := range travelling {
			time.Sleep(time.Until(p.due))
			_, _ = server.Write(p.data) // a failure shows as the end of the replies
		}
	}()
	go func() {
		defer client.Close()
		_, _ = io.Copy(client, server)
	}()
	for buffer := make([]byte, 64<<10); ; {
		n, err := client.Read(buffer)
		if err != nil {
			return
		}
		travelling <- packet{bytes.Clone(buffer[:n]), time.Now().Add(delay)}
	}
}
