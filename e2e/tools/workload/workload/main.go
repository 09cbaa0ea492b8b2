// Command workload is what the scenarios' pods run.
//
//	workload serve         answer HTTP on port 8080 with the pod's name
//	workload get URL       print the body at URL
//	workload probe URL...  print the body at each URL that answers within two seconds
//	workload knock URL     serve, and probe URL twice a second
//	workload lookup NAME   print a name's addresses
//	workload cat FILE      print a file
//	workload client        keep calling the API, and say on port 8080 how that has gone
package main

import (
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"sync"
	"time"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func run(args []string) error {
	switch {
	case len(args) == 1 && args[0] == "serve":
		return serve()
	case len(args) == 1 && args[0] == "client":
		return client()
	case len(args) == 2 && args[0] == "get":
		return get(args[1])
	case len(args) > 1 && args[0] == "probe":
		var calls sync.WaitGroup
		for _, url := range args[1:] {
			calls.Go(func() { printIfAnswers(url) })
		}
		calls.Wait()
		return nil
	case len(args) == 2 && args[0] == "knock":
		go func() {
			for ; ; time.Sleep(time.Second / 2) {
				go printIfAnswers(args[1])
			}
		}()
		return serve()
	case len(args) == 2 && args[0] == "lookup":
		addresses, err := net.LookupHost(args[1])
		fmt.Println(addresses)
		return err
	case len(args) == 2 && args[0] == "cat":
		data, err := os.ReadFile(args[1])
		if err != nil {
			return err
		}
		_, err = os.Stdout.Write(data)
		return err
	}
	return errors.New("usage: workload serve | get URL | probe URL... | knock URL | lookup NAME | cat FILE | client")
}

func serve() error {
	name, err := os.Hostname()
	if err != nil {
		return err
	}
	fmt.Println("serving as", name)
	return http.ListenAndServe(":8080", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, name)
	}))
}

func get(url string) error {
	client := http.Client{Timeout: 3 * time.Second}
	resp, err := client.Get(url)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("GET %s: %s", url, resp.Status)
	}
	_, err = io.Copy(os.Stdout, resp.Body)
	return err
}

func printIfAnswers(url string) {
	client := http.Client{Timeout: 2 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	if resp, err := client.Get(url); err == nil {
		defer resp.Body.Close()
		_, _ = io.Copy(os.Stdout, resp.Body) // then it has not answered
	}
}
