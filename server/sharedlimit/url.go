package sharedlimit

import (
	"crypto/tls"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/weir/weir/server/rules"
)

const escapeFix = "percent-encode any of / ? # % in the password, as %2F %3F %23 %25"

// checkURL returns what is wrong with a Redis URL, without connecting. It never
// passes on the client library's messages: they quote parts of the URL, and a
// password with a slash or a question mark may be in any part.
func checkURL(address string) *rules.Error {
	if address == "" {
		return urlError("a shared limit needs a server", "add one at the top, as in redis: redis://127.0.0.1:6379")
	}
	u, err := url.Parse(address)
	if err != nil || u.Opaque != "" {
		return urlError("this is not a Redis URL", "write one such as redis://127.0.0.1:6379, and "+escapeFix)
	}
	query := u.Query()
	_, refused := parseURL(address)
	if strings.Contains(u.Fragment, "@") || (u.Scheme != "unix" && strings.Contains(u.Path, "@")) ||
		(refused != nil && u.User == nil && strings.Contains(u.RawQuery, "@")) {
		return urlError("the password seems to end early, since @ comes after the host", escapeFix)
	}
	if _, err := strconv.ParseUint(u.Port(), 10, 16); err != nil && u.Port() != "" {
		return urlError("the port is out of range", "write 1 to 65535")
	}
	if query.Has("master_name") && query.Get("master_name") == "" {
		return urlError("master_name is empty", "give the name under which the Sentinels know the primary")
	}
	for _, name := range slices.Sorted(maps.Keys(query)) {
		if err := checkOption(*u, query, name); err != nil {
			return err
		}
	}
	if refused != nil {
		return urlError("the URL's path or addresses are not valid", "write redis://HOST:PORT/DATABASE-NUMBER or unix:///PATH, and further servers as addr=HOST:PORT")
	}
	if files := tlsFilesOf(query); files != (tlsFiles{}) {
		if u.Scheme != "rediss" {
			return urlError("certificates are given, and the URL asks for no TLS", "start it with rediss://")
		}
		if err := files.load(new(tls.Config)); err != nil {
			return urlError(err.Error(), "give the paths of PEM files that this program can read")
		}
	}
	return nil
}

func urlError(cause, fix string) *rules.Error {
	return &rules.Error{Field: "redis", Cause: cause, Fix: fix}
}

// The client allocates by these options at once, and panics past 32 bits.
const maxConnections, maxBufferSize = 1 << 16, 16 << 20

var optionName = regexp.MustCompile(`^[a-z_]{1,40}$`)

func checkOption(u url.URL, query url.Values, name string) *rules.Error {
	shown := "an option"
	if optionName.MatchString(name) && !strings.Contains(u.RawQuery, "@") {
		shown = "the option " + name
	}
	// The option is to blame if the URL parses without options, and not with this one.
	alone := url.Values{}
	for _, kind := range []string{"master_name", "addr"} {
		if query.Has(kind) {
			alone.Set(kind, "host:1")
		}
	}
	u.RawQuery = alone.Encode()
	_, without := parseURL(u.String())
	alone[name] = query[name]
	u.RawQuery = alone.Encode()
	if _, with := parseURL(u.String()); with != nil && without == nil {
		return urlError(shown+" is unknown, or its value is not valid", "correct or remove it; the options are those of go-redis, and "+caOption+", "+certOption+" and "+keyOption)
	}
	most := maxConnections
	if strings.HasSuffix(name, "buffer_size") {
		most = maxBufferSize
	}
	sized := strings.HasSuffix(name, "_size") || strings.HasSuffix(name, "_conns") || strings.HasSuffix(name, "_dials")
	toReplicas := query.Has("master_name") && slices.Contains([]string{"route_randomly", "route_by_latency", "replica_only"}, name)
	for _, value := range query[name] {
		if n, _ := strconv.Atoi(value); sized && (n < -1 || n > most) {
			return urlError(shown+" is out of range", fmt.Sprintf("write at most %d", most))
		}
		if toReplicas && (value == "true" || value == "1") {
			return urlError(shown+" sends calls to replicas, and limits are kept on the primary", "remove it")
		}
	}
	return nil
}
