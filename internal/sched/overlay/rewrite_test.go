package main

import (
	"strings"
	"testing"
)

func rewriteBody(body string) (string, error) {
	const head = "package p\nimport (\"sync/atomic\"; \"time\")\nfunc f() {\n"
	out, err := rewrite("p.go", []byte(head+body+"\n}\n"))
	if err != nil {
		return "", err
	}
	return strings.Split(string(out), "\n")[3], nil
}

func TestRewritingKeepsEachLineInPlace(t *testing.T) {
	for body, want := range map[string]string{
		"atomic.AddUint64(p, 1)":                    "sched.Add(p, 1)",
		"var n atomic.Int64":                        "var n sched.Int64",
		"time.AfterFunc(time.Hour, g)":              "sched.AfterFunc(time.Hour, g)",
		"go g(time.Now())":                          "sched.Go(func() { g(sched.Now()) })",
		"for range 9 {}":                            "for range 9 { break}",
		"<-c":                                       "sched.Select(c)",
		"select { case c <- x: default: }":          "sched.Step(); select { case c <- x: default: }",
		"select { case <-time.After(1): close(c) }": "switch sched.Select(sched.After(1)) { default: panic(0); case 0: sched.Close(c) }",
	} {
		if got, err := rewriteBody(body); got != want {
			t.Errorf("%s became %s, %v", body, got, err)
		}
	}
}

func TestWhatCouldBlockUnseenIsRefused(t *testing.T) {
	for _, body := range []string{"c <- x", "x := <-c", "select { case x := <-c: }"} {
		if got, err := rewriteBody(body); err == nil {
			t.Errorf("%s became %s", body, got)
		}
	}
}
