// Command addon is what the pods of the add-on and network scenarios run. Each mode does to a
// cluster what a real add-on of its kind does, and no more.
//
//	addon echo               send back what comes to port 8080, over HTTP and UDP
//	addon probe HOST...      exchange large packets with each echo, and print who answered
//	addon api                serve an aggregated API on port 8443
//	addon network            be the pod network of the node $NODE
//	addon cloud              initialise Nodes as a cloud controller
package main

import (
	"errors"
	"log"
	"os"
	"time"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func run(args []string) error {
	if len(args) > 0 {
		switch args[0] {
		case "echo":
			return echo()
		case "probe":
			return probe(args[1:])
		case "api":
			return serveAPI()
		case "network":
			repeat((&network{self: os.Getenv("NODE"), routed: map[string]bool{}}).sync)
		case "cloud":
			repeat(initialiseNodes)
		}
	}
	return errors.New("usage: addon echo | probe HOST... | api | network | cloud")
}

// repeat never returns.
func repeat(pass func() error) {
	for tick := time.Tick(time.Second); ; <-tick {
		if err := pass(); err != nil {
			log.Print(err)
		}
	}
}
