// Package view converts between bytes and strings without copying them.
package view

import "unsafe"

// String returns b as a string, which is valid for as long as b is unchanged.
func String(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// Bytes returns s as bytes, which must not be written to.
func Bytes(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }
