package config

import (
	"cmp"
	"crypto/tls"
	"net"
	"net/url"
	"strconv"
	"strings"

	"github.com/draftgate/draftgate/internal/textfile/yamldoc"
)

func (l *loader) readState(v yamldoc.Value) {
	f := v.Fields("file", "redis")
	l.State.File = l.path(f.Get("file"))

	r := &Redis{Network: "tcp", Prefix: "draftgate:"}
	switch redis := f.Get("redis"); {
	case redis.IsMapping():
		l.readRedis(redis, r)
	case redis.Text() != "":
		r.setURL(redis)
	default:
		return
	}
	l.State.Redis = r
}

func (l *loader) readRedis(v yamldoc.Value, r *Redis) {
	f := v.SecretFields("url", "addrs", "username", "password", "db", "prefix",
		"master_name", "sentinel_username", "sentinel_password", "cluster", "tls")
	r.MasterName = f.Get("master_name").Line()
	r.SentinelUsername = f.Get("sentinel_username").Line()
	r.SentinelPassword = f.Get("sentinel_password").Line()
	r.Cluster = f.Get("cluster").Bool(false)

	addrs := f.Get("addrs").List()
	if hasURL := f.Get("url").Text() != ""; hasURL == (len(addrs) > 0) {
		v.Errorf("needs either url or addrs; give one of them")
	} else if hasURL {
		r.setURL(f.Get("url"))
	}
	for _, item := range addrs {
		host, port, err := net.SplitHostPort(item.Text())
		if err != nil || !validHost(host) || !validPort(port) {
			item.Errorf("%s is not an address; write host:port", item)
		}
		r.Addrs = append(r.Addrs, item.Text())
	}
	r.Username = cmp.Or(f.Get("username").Line(), r.Username)
	r.Password = cmp.Or(f.Get("password").Line(), r.Password)
	r.Prefix = cmp.Or(f.Get("prefix").Line(), r.Prefix)
	r.DB = f.Get("db").Int(r.DB, 0, 65535)
	r.TLS = cmp.Or(l.readRedisTLS(f.Get("tls")), r.TLS)

	switch {
	case r.Cluster && r.MasterName != "":
		v.Errorf("has both cluster and master_name; keep one")
	case r.Cluster && r.DB != 0:
		v.Errorf("a cluster has only database 0; remove the number")
	case len(r.Addrs) > 1 && !r.Cluster && r.MasterName == "":
		v.Errorf(`has several addresses; add master_name for Sentinel, or "cluster: true"`)
	case r.MasterName == "" && r.SentinelUsername+r.SentinelPassword != "":
		v.Warnf("the sentinel's username and password are ignored; add master_name, or use username and password")
	}
}

func (r *Redis) setURL(v yamldoc.Value) {
	text := v.Line()
	if !strings.Contains(text, "://") {
		text = "redis://" + text
	}
	if u, err := url.Parse(text); err != nil || !r.take(u) {
		v.Errorf("%s is not a Redis URL; write redis://[user:password@]host:port/db, rediss://… or unix:///path", v)
	}
}

// take copies a URL's parts, and reports whether it understood them all.
func (r *Redis) take(u *url.URL) bool {
	r.Username = u.User.Username()
	r.Password, _ = u.User.Password()
	query := u.Query()
	db := query.Get("db")
	query.Del("db")
	switch {
	case u.Scheme == "unix" && u.Host == "" && u.Path != "":
		r.Network, r.Addrs = "unix", []string{u.Path}
	case (u.Scheme == "redis" || u.Scheme == "rediss") && validHost(u.Hostname()) && validPort(cmp.Or(u.Port(), "6379")):
		r.Addrs = []string{net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "6379"))}
		db = cmp.Or(db, strings.Trim(u.Path, "/"))
	default:
		return false
	}
	if u.Scheme == "rediss" {
		r.TLS = &tls.Config{MinVersion: tls.VersionTLS12}
	}
	n, err := strconv.ParseUint(cmp.Or(db, "0"), 10, 16)
	r.DB = int(n)
	return err == nil && len(query) == 0 && u.Fragment == ""
}
