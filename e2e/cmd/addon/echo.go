package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

const (
	echoPort     = "8080"
	probeTimeout = 3 * time.Second
)

// echo answers HTTP with a line of its own name and the caller's address, and then the body.
func echo() error {
	name, err := os.Hostname()
	if err != nil {
		return err
	}
	datagrams, err := net.ListenPacket("udp", ":"+echoPort)
	if err != nil {
		return err
	}
	go func() {
		for packet := make([]byte, 1<<16); ; {
			n, from, err := datagrams.ReadFrom(packet)
			if err == nil {
				_, err = datagrams.WriteTo(packet[:n], from)
			}
			if err != nil {
				log.Print(err)
			}
		}
	}()
	return http.ListenAndServe(":"+echoPort, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // the caller sees what is missing
		from, _, _ := net.SplitHostPort(r.RemoteAddr)
		fmt.Fprintf(w, "%s %s\n%s", name, from, body)
	}))
}

// probe prints "HOST POD SOURCE" for each host that passes.
func probe(hosts []string) error {
	link, err := net.InterfaceByName("eth0")
	if err != nil {
		return err
	}
	var errs []error
	for _, host := range hosts {
		target := net.JoinHostPort(host, echoPort)
		who, err := stream(target)
		if err == nil {
			err = errors.Join(datagram(target, link.MTU, true), datagram(target, 3*link.MTU, false))
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", host, err))
			continue
		}
		fmt.Println(host, who)
	}
	return errors.Join(errs...)
}

func stream(target string) (who string, err error) {
	sent := bytes.Repeat([]byte("0123456789abcdef"), 1<<16)
	client := http.Client{Timeout: probeTimeout}
	resp, err := client.Post("http://"+target, "text/plain", bytes.NewReader(sent))
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	line, got, _ := bytes.Cut(answer, []byte("\n"))
	if err == nil && !bytes.Equal(got, sent) {
		err = fmt.Errorf("%d bytes of %d came back", len(got), len(sent))
	}
	return string(line), err
}

// datagram sends an IP packet of this size. If it must stay whole, it passes only if no link on
// the way has a smaller MTU than the pod's. TCP would adapt, and so hide one.
func datagram(target string, size int, whole bool) error {
	remote, err := net.ResolveUDPAddr("udp", target)
	if err != nil {
		return err
	}
	conn, err := net.DialUDP("udp", nil, remote)
	if err != nil {
		return err
	}
	defer conn.Close()
	headers, level, option := 20+8, unix.IPPROTO_IP, unix.IP_MTU_DISCOVER
	if remote.IP.To4() == nil {
		headers, level, option = 40+8, unix.IPPROTO_IPV6, unix.IPV6_MTU_DISCOVER
	}
	if whole {
		raw, err := conn.SyscallConn()
		if err != nil {
			return err
		}
		var set error
		if err := raw.Control(func(fd uintptr) { set = unix.SetsockoptInt(int(fd), level, option, unix.IP_PMTUDISC_DO) }); err != nil || set != nil {
			return errors.Join(err, set)
		}
	}
	packet := make([]byte, size-headers)
	if err := conn.SetDeadline(time.Now().Add(probeTimeout)); err != nil {
		return err
	}
	n, err := conn.Write(packet)
	if err == nil {
		n, err = conn.Read(packet)
	}
	if err == nil && n != len(packet) {
		err = io.ErrUnexpectedEOF
	}
	if err != nil {
		return fmt.Errorf("a packet of %d bytes: %w", size, err)
	}
	return nil
}
