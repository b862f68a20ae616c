package link

import (
	"bufio"
	"strings"
	"testing"
)

// The slots are what CLUSTER KEYSLOT answers.
func TestSlotOf(t *testing.T) {
	for key, want := range map[string]int{"123456789": 12739, "foo": 12182, "a{foo}b{c}": 12182, "{foo}": 12182, "": 0} {
		if got := slotOf(key); got != want {
			t.Errorf("%q is in slot %d, want %d", key, got, want)
		}
	}
	if got := hashTag("a{}{b}"); got != "a{}{b}" {
		t.Errorf("empty braces gave the tag %q", got)
	}
}

func TestReachable(t *testing.T) {
	for named, want := range map[string]string{
		"192.0.2.1:7000": "192.0.2.1:7000", "2001:db8::1:7000": "[2001:db8::1]:7000", "[2001:db8::1]:7000": "[2001:db8::1]:7000",
		":7000": "seed.test:7000", "?:7000": "seed.test:7000", "127.0.0.1:7000": "seed.test:7000",
	} {
		if got := reachable(named, "seed.test:6379"); got != want {
			t.Errorf("%s is reached at %s, want %s", named, got, want)
		}
	}
}

func TestStrangeRepliesAreErrors(t *testing.T) {
	for _, reply := range []string{"HTTP/1.1 400 Bad Request\r\n", "\n", "$-2\r\n", "$99999999999\r\n", "$5\r\nab", "*1\r\n"} {
		if text, _, err := readReply(bufio.NewReader(strings.NewReader(reply))); err == nil {
			t.Errorf("%q was read as %q", reply, text)
		}
	}
}

func TestRefusalQuotesNoArguments(t *testing.T) {
	if got := Refusal("ERR unknown command 'auth', with args beginning with: 'hunter2'").Error(); strings.Contains(got, "hunter2") {
		t.Error(got)
	}
}
