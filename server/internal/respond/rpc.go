package respond

import (
	"encoding/base64"
	"encoding/binary"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/engine"
	"github.com/weir/weir/internal/units"
	"github.com/weir/weir/server/internal/limits"
)

// The gRPC status codes of denials.
const (
	permissionDenied  = 7
	resourceExhausted = 8
)

// Code returns the gRPC status code of a denial.
func Code(r *limits.Result) int32 {
	if r.Blocked {
		return permissionDenied
	}
	return resourceExhausted
}

// RetryDelay returns a denial's wait in whole milliseconds, or false if no wait would help.
func RetryDelay(r *limits.Result) (time.Duration, bool) {
	if r.Blocked || r.RetryAfter == engine.Never {
		return 0, false
	}
	return time.Duration(max(units.RoundUp(r.RetryAfter, time.Millisecond), 1)) * time.Millisecond, true
}

// PushbackKey names the metadata that a gRPC client's retry policy obeys. It does not read RetryInfo.
const PushbackKey = "grpc-retry-pushback-ms"

// Patience stands in for the time left to a call that has no deadline.
const Patience = time.Minute

// Pushback returns the value for PushbackKey. It forbids a retry that would not come within the time left
// to the call, or the client would sleep until its deadline, and report that in place of the denial.
func Pushback(r *limits.Result, left time.Duration) string {
	if delay, ok := RetryDelay(r); ok && delay <= left {
		return strconv.FormatInt(delay.Milliseconds(), 10)
	}
	return "-1"
}

// RPC is a call over HTTP whose client expects errors in the form of its protocol.
type RPC struct {
	protocol    protocol
	contentType string // of the answer
	timeout     string // the header Grpc-Timeout
}

type protocol uint8

const (
	grpc protocol = iota
	grpcWeb
	connectUnary
	connectStream
)

// FirstLiner gives the first line of a request's header, by its canonical name.
type FirstLiner interface{ First(name string) string }

// RPCOf reports whether a request is a gRPC, gRPC-Web or Connect call.
func RPCOf(method, target string, header FirstLiner) (RPC, bool) {
	unary := RPC{protocol: connectUnary, contentType: "application/json"}
	if method != "POST" {
		_, query, found := strings.Cut(target, "?")
		return unary, found && method == "GET" && hasPair(query, "connect=v1")
	}
	mediaType := mediaTypeOf(header.First("Content-Type"))
	switch base, _, _ := strings.Cut(mediaType, "+"); base {
	case "application/grpc":
		return RPC{grpc, mediaType, header.First("Grpc-Timeout")}, true
	case "application/grpc-web", "application/grpc-web-text":
		return RPC{grpcWeb, mediaType, header.First("Grpc-Timeout")}, true
	case "application/connect":
		return RPC{protocol: connectStream, contentType: mediaType}, true
	}
	return unary, mediaType == "application/proto" || header.First("Connect-Protocol-Version") != ""
}

func hasPair(query, want string) bool {
	for pair := range strings.SplitSeq(query, "&") {
		if pair == want {
			return true
		}
	}
	return false
}

// mediaTypeOf stops at the first byte that a media type's name does not need, since the answer repeats it.
func mediaTypeOf(contentType string) string {
	contentType = strings.ToLower(contentType)
	rest := strings.TrimLeft(contentType, "abcdefghijklmnopqrstuvwxyz0123456789/+-._")
	return contentType[:len(contentType)-len(rest)]
}

var timeoutUnits = strings.NewReplacer("H", "h", "M", "m", "S", "s", "m", "ms", "u", "us", "n", "ns")

func (c RPC) timeLeft() time.Duration {
	if left, err := time.ParseDuration(timeoutUnits.Replace(c.timeout)); err == nil {
		return left
	}
	return Patience
}

// Deny returns the HTTP status and the body of a denial, and sets or adds the headers of the call's protocol.
func (c RPC) Deny(r *limits.Result, set, add func(name, value string)) (status int, body []byte) {
	set("Content-Type", c.contentType)
	switch c.protocol {
	case connectUnary:
		// The usual members stay, for a client that calls the same route as plain JSON.
		body = append(appendConnectError(append(AppendMembers([]byte{'{'}, r), ','), r), "}\n"...)
		if r.Blocked {
			return 403, body
		}
		return 429, body
	case connectStream:
		// The stream has only its last message: a flag, a length, and JSON.
		const endOfStream, prefix = 2, 5
		body = AppendMessage(append([]byte{endOfStream, 0, 0, 0, 0}, `{"error":{"message":"`...), r)
		body = append(appendConnectError(append(body, `",`...), r), "}}"...)
		binary.BigEndian.PutUint32(body[1:], uint32(len(body)-prefix))
		return 200, body
	case grpcWeb:
		add(ExposeHeaders, "Grpc-Status, Grpc-Message, Grpc-Status-Details-Bin")
	case grpc:
	}
	// A response with no body has its trailers among its headers.
	message := AppendMessage(nil, r)
	set("Grpc-Status", strconv.Itoa(int(Code(r))))
	set("Grpc-Message", string(message))
	set(PushbackKey, Pushback(r, c.timeLeft()))
	if delay, ok := RetryDelay(r); ok {
		detail := appendField(appendField(nil, 1, []byte(RetryInfoURL)), 2, RetryInfo(delay))           // google.protobuf.Any
		whole := appendField(appendField(appendNumber(nil, 1, uint64(Code(r))), 2, message), 3, detail) // google.rpc.Status
		set("Grpc-Status-Details-Bin", base64.RawStdEncoding.EncodeToString(whole))
	}
	return 200, nil
}

// appendConnectError appends the members of a Connect error, other than its message.
func appendConnectError(dst []byte, r *limits.Result) []byte {
	if r.Blocked {
		return append(dst, `"code":"permission_denied"`...)
	}
	dst = append(dst, `"code":"resource_exhausted"`...)
	if delay, ok := RetryDelay(r); ok {
		dst = append(dst, `,"details":[{"type":"`+retryInfoType+`","value":"`...)
		dst = append(base64.RawStdEncoding.AppendEncode(dst, RetryInfo(delay)), `"}]`...)
	}
	return dst
}

// These few messages are encoded here so that the HTTP middlewares need no protobuf library.

const retryInfoType = "google.rpc.RetryInfo"

// RetryInfoURL names the type of a [RetryInfo] among a status's details.
const RetryInfoURL = "type.googleapis.com/" + retryInfoType

// RetryInfo returns the encoding of a google.rpc.RetryInfo.
func RetryInfo(delay time.Duration) []byte {
	return appendField(make([]byte, 0, 16), 1, appendNumber(appendNumber(make([]byte, 0, 16), 1, uint64(delay/time.Second)), 2, uint64(delay%time.Second)))
}

func appendNumber(dst []byte, field byte, n uint64) []byte {
	return binary.AppendUvarint(append(dst, field<<3), n)
}

func appendField(dst []byte, field byte, value []byte) []byte {
	const lengthDelimited = 2
	return append(binary.AppendUvarint(append(dst, field<<3|lengthDelimited), uint64(len(value))), value...)
}
