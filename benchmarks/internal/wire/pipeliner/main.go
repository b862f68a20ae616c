//go:build unix

// Command pipeliner loads a server of the Redis protocol with pipelines of one command.
//
// redis-benchmark builds an object for each part of each reply, which at millions of
// replies a second takes longer than the server does. This only counts their lines, so it
// needs replies that all have as many, and its caller must check what the server counted.
//
// It polls and never sleeps. Otherwise the server's writes would have to wake it, which
// on loopback is charged to the server.
package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"net"
	"os"
	"strings"
	"syscall"
	"time"
)

var (
	addr     = flag.String("addr", "", "the server's HOST:PORT")
	conns    = flag.Int("conns", 1, "connections")
	depth    = flag.Int("depth", 1, "commands in a pipeline")
	keys     = flag.Int("keys", 1, "values for __rand_int__")
	lines    = flag.Int("lines", 1, "lines in a reply")
	duration = flag.Duration("duration", time.Second, "how long to run")
)

func main() {
	flag.Parse()
	if err := run(encode(flag.Args())); err != nil {
		log.Fatal(err)
	}
}

// client is a connection that does not block, and the lines that it has yet to read.
type client struct {
	file     *os.File
	fd, owed int
}

func dial() (c client, err error) {
	conn, err := net.Dial("tcp", *addr)
	if err != nil {
		return c, err
	}
	defer conn.Close()
	if c.file, err = conn.(*net.TCPConn).File(); err != nil {
		return c, err
	}
	c.fd = int(c.file.Fd())
	return c, syscall.SetNonblock(c.fd, true)
}

func (c *client) send(pipeline []byte) error {
	if n, err := syscall.Write(c.fd, pipeline); n != len(pipeline) {
		return errors.Join(errors.New("the pipeline did not fit in the socket's buffer"), err)
	}
	c.owed = *depth * *lines
	return nil
}

func (c *client) receive(buffer []byte) error {
	n, err := syscall.Read(c.fd, buffer)
	if errors.Is(err, syscall.EAGAIN) {
		return nil
	} else if n <= 0 {
		return errors.Join(errors.New("the connection ended"), err)
	}
	if c.owed -= bytes.Count(buffer[:n], []byte{'\n'}); c.owed < 0 {
		return errors.New("the replies have more lines than they should")
	}
	return nil
}

func run(pipelines [][]byte) (err error) {
	clients := make([]client, *conns)
	for i := range clients {
		if clients[i], err = dial(); err != nil {
			return err
		}
		defer clients[i].file.Close()
	}
	sent, began, buffer := 0, time.Now(), make([]byte, 16<<10)
	for waiting := true; waiting; {
		elapsed := time.Since(began)
		if waiting = false; elapsed > *duration+10*time.Second {
			return errors.New("some replies never came, or have fewer lines than they should")
		}
		for i := range clients {
			c := &clients[i]
			if c.owed > 0 {
				err = c.receive(buffer)
			}
			if c.owed == 0 && elapsed < *duration {
				err = c.send(pipelines[sent%len(pipelines)])
				sent++
			}
			if waiting = waiting || c.owed > 0; err != nil {
				return err
			}
		}
	}
	return json.NewEncoder(os.Stdout).Encode(map[string]float64{"decisions": float64(sent * *depth), "seconds": time.Since(began).Seconds()})
}

// encode returns enough pipelines to hold each key about four times, written as redis-benchmark writes them.
func encode(command []string) [][]byte {
	random := rand.New(rand.NewPCG(1, 2))
	pipelines := make([][]byte, 4**keys / *depth + 1)
	for i := range pipelines {
		for range *depth {
			pipelines[i] = fmt.Appendf(pipelines[i], "*%d\r\n", len(command))
			for _, word := range command {
				if before, after, found := strings.Cut(word, "__rand_int__"); found {
					word = fmt.Sprintf("%s%012d%s", before, random.IntN(*keys), after)
				}
				pipelines[i] = fmt.Appendf(pipelines[i], "$%d\r\n%s\r\n", len(word), word)
			}
		}
	}
	return pipelines
}
