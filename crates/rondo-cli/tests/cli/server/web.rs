//! The web app's sessions and defences, over plain HTTP. What a person sees is tested in a browser.

use reqwest::RequestBuilder;

use crate::support::server::Server;

fn form(server: &Server, path: &str, body: &str) -> RequestBuilder {
    server.request(&format!("POST {path}")).header("origin", &server.url).body(body.to_owned())
}

#[test]
fn the_links_that_serve_and_open_print_work_once() {
    let server = Server::new();
    for printed in [server.process.stdout(), server.project.rondo(&["open"]).stdout] {
        let (page, body) = printed.lines().last().unwrap().split_once('?').unwrap();
        assert_eq!(page, format!("{}/sign-in", server.url));
        assert_eq!(server.head_of(server.request(&format!("GET /sign-in?{body}"))).0, 200);
        assert_eq!([(); 2].map(|()| server.head_of(form(&server, "/sign-in", body)).0), [303, 401]);
        assert!(!server.process.stderr().contains(body));
    }
}
