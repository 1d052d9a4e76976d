package lab

import (
	"crypto/tls"
	"io"
	"net"
	"slices"
	"strings"
	"time"
)

// Relay listens at a loopback address and passes every connection on to target.
// With certificates it ends TLS, for which the embedded engine has no listener.
func Relay(addr, target string, certs *Certificates) (net.Listener, error) {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, err
	}
	if certs != nil {
		listener = tls.NewListener(listener,
			&tls.Config{Certificates: certs.Client.Certificates, MinVersion: tls.VersionTLS12})
	}
	go relayAll(listener, target, 0)
	return listener, nil
}

// FarEnv is Env for an operator who is a round trip away from every server. stop ends the relays.
func (c *Cluster) FarEnv(roundTrip time.Duration) (env []string, stop func(), err error) {
	var listeners []net.Listener
	stop = func() {
		for _, listener := range listeners {
			_ = listener.Close()
		}
	}
	var targets, replacements []string
	for _, r := range c.Replicas {
		targets = append(targets, r.AddrOf(Native))
	}
	for _, e := range c.Ensembles {
		targets = append(targets, e.Addrs()...)
	}
	for _, target := range targets {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, stop, err
		}
		go relayAll(listener, target, roundTrip)
		listeners, replacements = append(listeners, listener), append(replacements, target, listener.Addr().String())
	}
	for _, variable := range c.Env() {
		env = append(env, strings.NewReplacer(replacements...).Replace(variable))
	}
	return env, stop, nil
}

func relayAll(listener net.Listener, target string, roundTrip time.Duration) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		go relay(client, target, roundTrip)
	}
}

func relay(client net.Conn, target string, roundTrip time.Duration) {
	defer client.Close()
	time.Sleep(roundTrip) // TCP's own handshake
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	go func() {
		defer server.Close()
		copyLate(server, client, roundTrip/2)
	}()
	copyLate(client, server, roundTrip/2)
}

// copyLate holds every piece back for a time, however many are under way.
func copyLate(to io.Writer, from io.Reader, delay time.Duration) {
	if delay == 0 {
		_, _ = io.Copy(to, from)
		return
	}
	type piece struct {
		data []byte
		due  time.Time
	}
	pieces := make(chan piece, 1024)
	go func() {
		defer close(pieces)
		for buffer := make([]byte, 64<<10); ; {
			n, err := from.Read(buffer)
			pieces <- piece{slices.Clone(buffer[:n]), time.Now().Add(delay)}
			if err != nil {
				return
			}
		}
	}()
	for p := range pieces {
		time.Sleep(time.Until(p.due))
		_, _ = to.Write(p.data)
	}
}
