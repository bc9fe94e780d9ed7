//! Chromium, driven by Playwright.

use std::cell::RefCell;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::{PATIENCE, Tollgate, tool};

pub(super) struct Browser(RefCell<(Child, BufReader<ChildStdout>)>);

impl Browser {
    pub(super) fn start(project: &Tollgate) -> Self {
        let chromium = project.finish("sh", &["-c", "command -v chromium"]).succeeded().stdout;
        let mut node = project.outside(tool("engine-node/bin/node"));
        node.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/console/browser/driver.mjs"));
        node.arg(tool("browser")).arg(chromium.trim());
        let mut driver = node.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let answers = BufReader::new(driver.stdout.take().unwrap());
        Self(RefCell::new((driver, answers)))
    }

    /// Runs the body of an async function, which has Playwright's `page`.
    #[track_caller]
    pub(super) fn run(&self, script: &str) -> Value {
        let ((driver, answers), mut line) = (&mut *self.0.borrow_mut(), String::new());
        writeln!(driver.stdin.as_ref().unwrap(), "{}", json!(script)).unwrap();
        answers.read_line(&mut line).unwrap();
        let mut answer: Value = serde_json::from_str(&line).unwrap();
        assert!(answer["error"].is_null() && answer["faults"] == json!([]), "{script}: {answer}");
        answer["value"].take()
    }

    #[track_caller]
    pub(super) fn open(&self, url: &str) {
        self.run(&format!("await page.goto({})", json!(url)));
    }

    /// Follows a link or presses a button.
    #[track_caller]
    pub(super) fn click(&self, selector: &str) {
        self.run(&format!(
            "await Promise.all([page.waitForNavigation(), page.locator({}).first().click()])",
            json!(selector)
        ));
    }

    #[track_caller]
    pub(super) fn search(&self, text: &str) {
        self.run(&format!("await page.fill('.search [name=q]', {})", json!(text)));
        self.click(".search button");
    }

    /// What each match shows, with one space between words.
    #[track_caller]
    pub(super) fn texts(&self, selector: &str) -> Vec<String> {
        let texts = self.run(&format!("return page.locator({}).allInnerTexts()", json!(selector)));
        let words = |text: &Value| Vec::from_iter(text.as_str().unwrap().split_whitespace()).join(" ");
        texts.as_array().unwrap().iter().map(words).collect()
    }

    /// Reloads until the first match shows all of `parts`, since another replica stores what it saw a little later.
    #[track_caller]
    pub(super) fn sees(&self, selector: &str, parts: &[&str]) {
        let started = Instant::now();
        while !self.texts(selector).first().is_some_and(|text| parts.iter().all(|part| text.contains(part))) {
            assert!(
                started.elapsed() < PATIENCE / 4,
                "{selector} lacks {parts:?}: {:?}\n{:?}",
                self.texts(selector),
                self.texts("main")
            );
            std::thread::sleep(Duration::from_millis(300));
            self.run("await page.reload()");
        }
    }

    /// At the widths of a desktop and a phone, light and dark: nothing is too wide, and axe finds nothing below WCAG AA.
    #[track_caller]
    pub(super) fn assert_is_legible(&self) {
        let script = "
            const faults = [];
            for (const width of [360, 1280]) for (const colorScheme of ['dark', 'light']) {
                await page.setViewportSize({ width, height: 800 });
                await page.emulateMedia({ colorScheme });
                faults.push(...await accessibility(), ...await page.evaluate(width => [...document.querySelectorAll('body *')]
                    .filter(part => part.getBoundingClientRect().right > width).map(part => part.outerHTML), width));
            }
            return faults.slice(0, 5)";
        assert_eq!(self.run(script), json!([]));
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // Waiting closes the driver's stdin, on which it closes the browser.
        let _ = self.0.get_mut().0.wait();
    }
}
