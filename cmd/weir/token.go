package main

import (
	"fmt"
	"os"
	"strings"
)

// tokenFlag takes no token on the command line, where other users could read it.
type tokenFlag struct {
	TokenFile string `placeholder:"FILE" env:"WEIR_TOKEN_FILE" help:"File that holds the daemon's bearer token; or set WEIR_TOKEN."`
}

func (f tokenFlag) token() (string, error) {
	if f.TokenFile == "" {
		return strings.TrimSpace(os.Getenv("WEIR_TOKEN")), nil
	}
	text, err := os.ReadFile(f.TokenFile)
	if err != nil {
		return "", fmt.Errorf("reading the token: %w", err)
	}
	token := strings.TrimSpace(string(text))
	if token == "" {
		return "", fmt.Errorf("the token file %s is empty", f.TokenFile)
	}
	return token, nil
}
