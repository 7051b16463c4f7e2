// Package certstest makes certificates for tests.
package certstest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"testing"
	"time"
)

// Name is the host name that every certificate is valid for, beside 127.0.0.1.
const Name = "gpu.test"

// A Pair is a self-signed certificate and its key. It serves as a server's
// certificate, as a client's, and as the authority for either.
type Pair struct {
	tls.Certificate
	CertPEM, KeyPEM []byte
}

// New returns a pair that is valid for a day.
func New(t testing.TB) Pair { return Until(t, time.Now().Add(24*time.Hour)) }

// Until returns a pair that expires at a given time.
func Until(t testing.TB, expiry time.Time) Pair {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: Name},
		DNSNames:              []string{Name},
		IPAddresses:           []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore:             expiry.AddDate(-1, 0, 0),
		NotAfter:              expiry,
		IsCA:                  true,
		BasicConstraintsValid: true,
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	check(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	check(t, err)
	p := Pair{
		CertPEM: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}),
		KeyPEM:  pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}),
	}
	p.Certificate, err = tls.X509KeyPair(p.CertPEM, p.KeyPEM)
	check(t, err)
	return p
}

// Pool returns authorities that trust only these pairs.
func Pool(pairs ...Pair) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, p := range pairs {
		pool.AddCert(p.Leaf)
	}
	return pool
}

// Write saves the pair as base.crt and base.key.
func (p Pair) Write(t testing.TB, base string) {
	t.Helper()
	check(t, os.WriteFile(base+".crt", p.CertPEM, 0o600))
	check(t, os.WriteFile(base+".key", p.KeyPEM, 0o600))
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
