//! Serves Naysayer guards over the Redis protocol and HTTP.
