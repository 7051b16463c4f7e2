package config

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/draftgate/draftgate/internal/textfile"
	"github.com/draftgate/draftgate/internal/textfile/yamldoc"
)

// A pemReader reads the files of one tls mapping.
type pemReader struct {
	*loader
	read func(path string) ([]byte, error)
	// public is all that was read but the key, which can't change without its certificate.
	public []byte
}

// readPortTLS reads the certificate of the client port or the admin port. It
// returns nil for plain HTTP.
func (l *loader) readPortTLS(v yamldoc.Value) *tls.Certificate {
	if !v.IsMapping() {
		if v.Bool(false) {
			v.Errorf("a port needs a certificate; write tls: {cert_file: cert.pem, key_file: key.pem}")
		}
		return nil
	}
	f := v.SecretFields("cert_file", "key_file")
	if f.Get("cert_file").Text()+f.Get("key_file").Text() == "" {
		// To serve plain HTTP because a variable is empty would expose the clients' keys.
		v.Errorf("names no files; set cert_file and key_file, or remove it")
	}
	r := pemReader{loader: l, read: l.readFile}
	pair := r.readKeyPair(v, f)
	l.TLSDigest = digest([]byte(l.TLSDigest), r.public)
	return pair
}

// readBackendTLS returns the address to use, in which tls stands in for a missing scheme.
func (l *loader) readBackendTLS(b *Backend, v yamldoc.Value, address string) string {
	r := pemReader{loader: l, read: l.readFile}
	b.TLS = r.readClientTLS(v)
	if b.TLS != nil {
		b.TLSDigest = digest([]byte(b.TLS.ServerName), r.public)
		l.TLSDigest = digest([]byte(l.TLSDigest), r.public)
	}
	switch scheme, _, hasScheme := strings.Cut(strings.ToLower(address), "://"); {
	case b.TLS != nil && !hasScheme && address != "":
		return "https://" + address
	case b.TLS != nil && scheme == "http":
		v.Errorf("does nothing for an http:// URL; write https://, or remove it")
	case b.TLS == nil && scheme == "https" && v.Text() != "" && !v.Bool(true):
		v.Errorf("is off, but the URL is https://; write http://, or remove it")
	}
	return address
}

// readRedisTLS leaves its files unwatched, since a change to them needs a restart.
func (l *loader) readRedisTLS(v yamldoc.Value) *tls.Config {
	r := pemReader{loader: l, read: l.readSecret}
	return r.readClientTLS(v)
}

// readClientTLS reads true, false, or a mapping of certificates.
func (r *pemReader) readClientTLS(v yamldoc.Value) *tls.Config {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if !v.IsMapping() {
		if v.Bool(false) {
			return config
		}
		return nil
	}
	f := v.Fields("ca_file", "cert_file", "key_file", "server_name")
	config.ServerName = f.Get("server_name").Line()
	if authorities, ok := r.readPEM(f.Get("ca_file")); ok {
		r.public = append(r.public, authorities...)
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(authorities) {
			f.Get("ca_file").Errorf("holds no certificate; name a PEM file")
		}
	}
	if pair := r.readKeyPair(v, f); pair != nil {
		config.Certificates = []tls.Certificate{*pair}
	}
	return config
}

// readKeyPair returns nil if the mapping names no pair, or a bad one.
func (r *pemReader) readKeyPair(v yamldoc.Value, f yamldoc.Mapping) *tls.Certificate {
	const remedy = "name a matching cert_file and key_file in PEM"
	certFile, keyFile := f.Get("cert_file"), f.Get("key_file")
	if (certFile.Text() == "") != (keyFile.Text() == "") {
		v.Errorf("has only one of the two files; " + remedy)
		return nil
	}
	cert, haveCert := r.readPEM(certFile)
	key, haveKey := r.readPEM(keyFile)
	if !haveCert || !haveKey {
		return nil
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		v.Errorf("can't use %s with %s: %s; "+remedy, r.path(certFile), r.path(keyFile), strings.TrimPrefix(err.Error(), "tls: "))
		return nil
	}
	for _, der := range pair.Certificate {
		r.public = append(r.public, der...)
	}
	if expiry := pair.Leaf.NotAfter; time.Now().After(expiry) {
		certFile.Warnf("expired on %s; renew it", expiry.UTC().Format(time.DateOnly))
	}
	return &pair
}

// readPEM reports false if v names no file, or one that can't be read.
func (r *pemReader) readPEM(v yamldoc.Value) (text []byte, ok bool) {
	if strings.Contains(v.Text(), "-----BEGIN") {
		v.Errorf("holds PEM text; save that in a file, and give the file's path") // Other errors would quote a key.
		return nil, false
	}
	path := r.path(v)
	if path == "" {
		return nil, false
	}
	raw, err := r.read(path)
	if err != nil {
		v.Errorf("%v; give the path from this file's folder", err)
		return nil, false
	}
	// Windows' editors and shells add a byte order mark. What isn't text at all is
	// left for the caller to refuse as not PEM.
	if text, err = textfile.Decode(raw); err != nil {
		text = raw
	}
	return text, true
}

func digest(parts ...[]byte) string {
	hash := sha256.New()
	for _, part := range parts {
		hash.Write(part)
	}
	return hex.EncodeToString(hash.Sum(nil)[:8])
}

// describeCertificate tells a port's certificates apart in the log of a reload.
func describeCertificate(pair *tls.Certificate) string {
	if pair == nil {
		return "off"
	}
	return fmt.Sprintf("certificate %s (expires %s)", digest(pair.Certificate...), pair.Leaf.NotAfter.UTC().Format(time.DateOnly))
}

// An Endpoint says how a command on the gateway's machine reaches one of its ports.
type Endpoint struct {
	URL string
	TLS *tls.Config // nil for plain HTTP
}

// ClientEndpoint locates the client port.
func (s *Settings) ClientEndpoint() Endpoint { return endpoint(s.Listen, s.TLS) }

// AdminEndpoint locates the admin port.
func (s *Settings) AdminEndpoint() Endpoint { return endpoint(s.Admin.Listen, s.Admin.TLS) }

// endpoint trusts the port's own certificate, and asks for a name that it holds. So
// it needs no authority, and works although the certificate isn't for 127.0.0.1.
func endpoint(listen string, pair *tls.Certificate) Endpoint {
	if host, port, _ := net.SplitHostPort(listen); everyInterface(host) {
		listen = net.JoinHostPort("127.0.0.1", port)
	}
	if pair == nil {
		return Endpoint{URL: "http://" + listen}
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: x509.NewCertPool()}
	config.RootCAs.AddCert(pair.Leaf)
	if names := pair.Leaf.DNSNames; len(names) > 0 {
		config.ServerName = strings.Replace(names[0], "*", "any", 1)
	} else if addresses := pair.Leaf.IPAddresses; len(addresses) > 0 {
		config.ServerName = addresses[0].String()
	}
	return Endpoint{URL: "https://" + listen, TLS: config}
}
