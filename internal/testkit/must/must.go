// Package must ends a test at a step that only sets it up, and is not expected to fail.
package must

// Get returns the value, or panics with the error.
func Get[T any](value T, err error) T {
	Do(err)
	return value
}

// Do panics with the error, if there is one.
func Do(err error) {
	if err != nil {
		panic(err)
	}
}
